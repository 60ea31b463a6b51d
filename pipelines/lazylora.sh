#!/usr/bin/env bash
# The `lazylora` command: finds the script or the program of a job and hands over to it.
set -euo pipefail

bin=$(dirname "$(readlink -f "$0")")
share=$bin/../share/lazylora
export PATH=$bin:$PATH

commands='Train:
  demo       fine-tune a tiny model, start to end
  plan       print what a run would cost, and train nothing
  train      fine-tune a LoRA adapter, or go on with a run
  resume     go on with a run from its folder alone, or extend it
  status     show how a run or a trace is doing
  stop       ask a run to stop at the end of its step
  service    print a systemd user unit that keeps a run going

Use an adapter:
  eval       measure loss, perplexity and bits per byte, base against adapter
  generate   continue a text, answer prompts, or hold a conversation
  export     write an adapter for other tools
  report     write one HTML page about runs or traces
  evidence   bundle the records of a run, checksummed and without local paths

Prepare data and a model:
  tokenize   show the tokens and labels of a dataset
  split      divide a dataset into train and held-out sets
  check      verify a checkpoint
  trunk      pack the dense weights into one file for a fast disk

Study expert routing:
  trace      record which experts each token uses
  tap        follow the events of a live run or trace
  analyze    compute the statistics of traces
  publish    copy a trace out, validated and checksummed
  convert    make a trace from a list of expert requests

Check the engine:
  gradcheck  check the backward pass by finite differences
  dump       write the hidden states, routing and gradients of one batch
  compare    hold a dump against the hidden states of another engine
  bench      measure this machine, the kernels and a whole layer
  synth      generate a checkpoint with the real layout'

LONG_COMMANDS='train resume eval generate trace export check trunk synth dump gradcheck bench'

usage() {
    echo "Usage: lazylora COMMAND [FLAG...]"
    echo "LoRA fine-tuning and expert-routing measurement for models larger than memory, up to Kimi K3."
    printf '\n%s\n\n' "$commands"
    echo "Options:"
    echo "  --commands  print only the names of the commands"
    echo "  --version   print the version"
    echo
    echo "Each command has --help. Start with: lazylora demo"
}

names() { sed -n 's/^  \([a-z]*\) .*/\1/p' <<<"$commands"; }

[[ $#:${1-} != 2:help ]] || set -- "$2" --help
case ${1-} in
'') usage >&2 && exit 2 ;;
-h | --help | help) usage && exit 0 ;;
--commands) names && exit 0 ;;
--version) exec lazylora-reader --version ;;
esac

# shellcheck source=lib/host.sh
source "$share/lib/host.sh"
command=$1
shift
if ! grep -qxF -- "$command" <<<"$(names)"; then
    alike=$(compgen -W "$(names)" -- "${command:0:2}" | sed -z 's/\n\(.\)/ or \1/g') || true
    printable "lazylora: there is no command '$command'; ${alike:+did you mean $alike? }'lazylora --help' lists them" >&2
    exit 2
fi
reserve_open_files
[[ " $LONG_COMMANDS " != *" $command "* || ${1-} == --help ]] || hold_off_suspend "lazylora $command"
[[ -f $share/jobs/$command.sh ]] && exec bash "$share/jobs/$command.sh" "$@"
exec "lazylora-$command" "$@"
