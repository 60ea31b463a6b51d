#!/usr/bin/env bash
# lazylora resume: train, with the settings that the run has stored.
source "$(dirname "$0")/train.sh"
