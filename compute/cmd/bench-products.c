#include "compute/bench/products.h"
#include "compute/device/offload.h"
#include "compute/kernels/product.h"
#include "proto/base.h"
#include "proto/job.h"

#include <stdio.h>

static int measure(struct job *job)
{
    enum isa isa = ISA_PORTABLE;
    TRY(isa_choose(field_text(job->settings, "isa"), &isa));
    const char *precision = field_text(job->settings, "precision");
    const bool bf16 = text_equal(precision, "bf16") ||
                      (text_equal(precision, "auto") && offload_prefers_bf16(job->settings, isa));
    const size_t threads = field_size(job->settings, "threads");
    kernels_start(isa, threads);
    TRY(offload_start(job));
    const double peak = product_peak_flops(1);
    json_auto_t *result =
        json_pack("{s:s, s:s, s:s, s:I, s:f, s:o}", "part", "products", "isa", isa_name(isa),
                  "precision", bf16 ? "bf16" : "fp32", "threads", (json_int_t)threads,
                  "peak_gflops", peak / 1e9, "cases", bench_products(peak, bf16));
    TRY(offload_status());
    offload_describe_use(result);
    offload_stop();
    kernels_stop();
    json_dumpf(result, stdout, JSON_COMPACT | JSON_REAL_PRECISION(6));
    putchar('\n');
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    return job_main("lazylora-bench-products",
                    "The part of 'lazylora bench' that times the peak and the products.", argc,
                    argv, measure);
}
