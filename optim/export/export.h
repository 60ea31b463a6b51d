/* `lazylora export`, once its flags are parsed and the model's shape is known. */
#pragma once

#include "proto/model/shape.h"
#include "proto/run/adapter_waivers.h"

// clang-format off
#define EXPORT_FLAGS(FLAG) \
    FLAG(PATH, adapter, "DIR", "an adapter's folder, or a run's", .required = true) \
    FLAG(MODELS, model, "DIR", \
         "the checkpoint, if not the run's own; all formats but merged need only its config.json", \
         .environment = "LAZYLORA_MODEL_DIR") \
    FLAG(CHOICE, format, "gguf|peft|peft-remote-code|sglang|vllm|merged", \
         "an adapter for llama.cpp and Ollama, for PEFT (on the class in transformers, or on the " \
         "model's own code), for SGLang or for vLLM, or a model with the adapter added in", \
         .required = true) \
    FLAG(PATH, out, "DIR", "a new or empty folder", .required = true) \
    FLAG(CHOICE, dtype, "fp32|bf16|fp16|q8_0", \
         "of an exported adapter (default: fp16 for gguf, bf16 for vllm, else fp32); the last " \
         "two are gguf's; for merged, fp32 widens the shards that change") \
    FLAG(CHOICE, container, "auto|safetensors|pickle", \
         "a pickle stores once what experts share; auto takes one where that halves an export " \
         "of over 1 GB", .fallback = "auto") \
    FLAG(TEXT, ollama_base, "NAME|FILE", \
         "for gguf's Modelfile: the base model in Ollama, or its GGUF file (default: base.gguf " \
         "in --out)") \
    FLAG(SWITCH, allow_unproven, "export targets that SGLang or vLLM is not known to apply") \
    FLAG(SWITCH, allow_rounding, "merge even if rounding loses over a quarter of the adapter") \
    FLAG(SWITCH, json, "print the result as JSON") \
    FLAG(INCLUDE, waivers, adapter_waivers)
// clang-format on

DECLARE_FLAGS(export_flags, EXPORT_FLAGS)

/* `model_fingerprint` is NULL if the model's weights are not at hand. */
int export_adapter(const struct export_flags *settings, const struct shape *shape,
                   const char *model_fingerprint);
