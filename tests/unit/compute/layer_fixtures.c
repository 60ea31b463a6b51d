/* Blocks and whole layers of compute/model against what another engine recorded. */
#include "compute/kernels/rowwise.h"
#include "compute/model/attention/block.h"
#include "compute/model/ffn/experts.h"
#include "compute/model/ffn/router.h"
#include "compute/model/residual/mix.h"
#include "proto/util/alloc.h"
#include "tests/unit/compute/fixtures.h"
#include "tests/unit/compute/operators.h"

#include <criterion/criterion.h>

TestSuite(layer_fixtures, .timeout = 120);

enum { TOKEN_LIMIT = 8, HIDDEN = 128 };

/* The fixtures' model. Its MLA norms have a larger epsilon than Kimi K3's. */
static const struct shape SHAPE = {
    .hidden = HIDDEN,
    .epsilon = 1e-5,
    .kda_heads = 4,
    .kda_dim = 16,
    .conv_taps = 4,
    .decay_bound = -5,
    .full_rank_gate = true,
    .mla_heads = 4,
    .q_rank = 64,
    .kv_rank = 32,
    .nope_dim = 24,
    .rope_dim = 8,
    .value_dim = 16,
    .mla_gate = true,
    .mla_epsilon = 1e-5,
    .gate_cap = 4,
    .up_cap = 25,
    .experts = 8,
    .top_k = 2,
    .expert_width = 48,
    .shared_width = 96,
    .latent = 64,
    .renormalize = true,
    .routed_scale = 1,
};

/* What the fixtures call each tensor, after a prefix that depends on the file. */
static const char *const NAMES[ROLE_COUNT][2] = {
    [ROLE_Q] = {"q_proj_weight", "q_proj"},
    [ROLE_K] = {"k_proj_weight", "k_proj"},
    [ROLE_V] = {"v_proj_weight", "v_proj"},
    [ROLE_G] = {"g_proj_weight", "g_proj"},
    [ROLE_O] = {"o_proj_weight", "o_proj"},
    [ROLE_F_A] = {"f_a_proj_weight", "f_a"},
    [ROLE_F_B] = {"f_b_proj_weight", "f_b"},
    [ROLE_BETA] = {"b_proj_weight", "b_proj"},
    [ROLE_Q_CONV] = {"q_conv1d_weight", "q_conv"},
    [ROLE_K_CONV] = {"k_conv1d_weight", "k_conv"},
    [ROLE_V_CONV] = {"v_conv1d_weight", "v_conv"},
    [ROLE_A_LOG] = {"A_log"},
    [ROLE_DT_BIAS] = {"dt_bias"},
    [ROLE_O_NORM] = {"o_norm_weight", "o_norm"},
    [ROLE_Q_A] = {"q_a_proj_weight"},
    [ROLE_Q_A_NORM] = {"q_a_layernorm_weight"},
    [ROLE_Q_B] = {"q_b_proj_weight"},
    [ROLE_KV_A] = {"kv_a_proj_with_mqa_weight"},
    [ROLE_KV_A_NORM] = {"kv_a_layernorm_weight"},
    [ROLE_KV_B] = {"kv_b_proj_weight"},
    [ROLE_ROUTER] = {"gate_weight"},
    [ROLE_ROUTER_BIAS] = {"e_score_correction_bias", "bias"},
    [ROLE_LATENT_DOWN] = {"down_weight"},
    [ROLE_LATENT_NORM] = {"norm_weight"},
    [ROLE_LATENT_UP] = {"up_weight"},
    [ROLE_SHARED_GATE] = {"shared_w1_weight"},
    [ROLE_SHARED_UP] = {"shared_w3_weight"},
    [ROLE_SHARED_DOWN] = {"shared_w2_weight"},
    [ROLE_EXPERT_GATE] = {"w1_weight"},
    [ROLE_EXPERT_UP] = {"w3_weight"},
    [ROLE_EXPERT_DOWN] = {"w2_weight"},
};

static struct fixture fixture;
static struct workspace workspace;
static struct weights weights;
static adapter_id no_adapters[TOKEN_LIMIT];
static const struct block_context BLOCK = {
    .shape = &SHAPE, .weights = &weights, .backend = &CPU_BACKEND, .row_adapters = no_adapters};

static void with_fixture(const char *name, void (*check)(void))
{
    fixture = fixture_open(name);
    memset(no_adapters, NO_ADAPTER, sizeof no_adapters);
    cr_assert_eq(workspace_open(&workspace, 16 << 20), STATUS_OK);
    for (size_t variant = 0; variant_next(&variant, 1); workspace.used = 0)
        check();
    workspace_close(&workspace);
    fixture_close(&fixture);
}

static struct rows tensor(const char *prefix, const char *name)
{
    AUTO_FREE char *key = text_printf("%s%s", prefix, name);
    return fixture_tensor(&fixture, key);
}

static void load_weights(const char *prefix)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        for (size_t i = 0; i < 2 && NAMES[role][i]; i++) {
            AUTO_FREE char *key = text_printf("%s%s", prefix, NAMES[role][i]);
            if (!json_object_get(fixture.root, key))
                continue;
            const struct rows found = fixture_tensor(&fixture, key);
            weights.vectors[role] = role_is_linear(role) ? NULL : found.data; /* no biases */
            weights.matrices[role] =
                (struct matrix){DTYPE_F32, found.data, NULL, found.count, found.width};
        }
    }
}

static struct rows zeros(size_t count, size_t width)
{
    const struct rows rows = workspace_rows(&workspace, count, width);
    rows_clear(rows);
    return rows;
}

static struct rows attend(const struct attention_block *kind, const char *prefix, struct rows x,
                          float *state)
{
    load_weights(prefix);
    const union attention_room room =
        kind->carve(&workspace, &SHAPE, (struct attention_limits){x.count, x.count, .threads = 1});
    const struct rows y = zeros(x.count, HIDDEN);
    const struct span span = {.count = x.count, .before.state = state, .after.state = state};
    cr_assert_eq(kind->forward(&BLOCK, &room, y, x, (struct spans){&span, 1}, NULL, 0), STATUS_OK);
    return y;
}

static struct rows route(const char *prefix, struct rows x)
{
    load_weights(prefix);
    const struct rows routes = zeros(x.count, 2 * SHAPE.top_k);
    router_forward(&BLOCK, routes, zeros(x.count, SHAPE.experts), x);
    return routes;
}

static struct rows moe(const char *prefix, struct rows x)
{
    const struct expert_traffic traffic = {.routes = route(prefix, x),
                                           .inputs = zeros(x.count, SHAPE.latent),
                                           .sums = zeros(x.count, SHAPE.latent)};
    const struct expert_room room = expert_carve(&workspace, &SHAPE, x.count, x.count);
    const struct mlp_room mlp = mlp_carve(&workspace, &SHAPE, x.count, SHAPE.shared_width, false);
    linear_forward(&BLOCK, ROLE_LATENT_DOWN, traffic.inputs, x, 0);
    roster_fill(&room.roster, &SHAPE, traffic.routes, NULL);
    for (size_t expert = 0; expert < SHAPE.experts; expert++) {
        AUTO_FREE char *own_prefix = text_printf("%sexperts_%zu_", prefix, expert);
        load_weights(own_prefix);
        expert_forward(&BLOCK, &room, &mlp, expert, &traffic);
    }
    const struct rows y = zeros(x.count, HIDDEN);
    rms_norm(traffic.sums, traffic.sums, weights.vectors[ROLE_LATENT_NORM], (float)SHAPE.epsilon);
    linear_forward(&BLOCK, ROLE_LATENT_UP, y, traffic.sums, 0);
    mlp_forward(&BLOCK, &mlp, ROLE_SHARED_GATE, y, x, PRODUCT_ADD);
    return y;
}

/* The fixtures keep a token's bank entries together, where ours keep an entry's tokens. */
static struct rows mix(const char *prefix, const char *bank_name, struct rows stream)
{
    const struct rows bank = tensor("", bank_name), probe = tensor(prefix, "norm_weight"),
                      direction = tensor(prefix, "proj_weight"), x = zeros(stream.count, HIDDEN);
    for (size_t i = 0; i < HIDDEN; i++)
        probe.data[i] *= direction.data[i];
    const size_t entries = bank.count / stream.count;
    const struct mix sources = {zeros(bank.count + stream.count, HIDDEN), entries + 1, stream.count,
                                probe.data, (float)SHAPE.epsilon};
    for (size_t entry = 0; entry < entries; entry++)
        rows_copy(mix_source(&sources, entry, stream.count),
                  (struct rows){row_at(bank, entry), stream.count, HIDDEN, entries * HIDDEN});
    rows_copy(mix_source(&sources, entries, stream.count), stream);
    mix_forward(&sources, x);
    return x;
}

static void check_kda(void)
{
    const struct rows state = zeros(1, KDA_BLOCK.state_floats(&SHAPE));
    fixture_expect(&fixture, "out", attend(&KDA_BLOCK, "", tensor("", "in"), NULL));
    /* A token at a time, as generation goes. */
    const struct rows x = tensor("", "in");
    for (size_t token = 0; token < x.count; token++)
        rows_copy(rows_range(x, token, 1),
                  attend(&KDA_BLOCK, "", rows_range(x, token, 1), state.data));
    fixture_expect(&fixture, "out", x);
}

static void check_mla(void)
{
    fixture_expect(&fixture, "out", attend(&MLA_BLOCK, "", tensor("", "in"), NULL));
}

static void check_moe(void)
{
    fixture_expect(&fixture, "out", moe("", tensor("", "in")));
}

static void check_mix(void)
{
    fixture_expect(&fixture, "out", mix("", "block_residual", tensor("", "prefix_sum")));
}

/* The fixture's two picks come in any order. */
static void check_router(void)
{
    const struct rows routes = route("", tensor("", "in")), ids = tensor("", "topk_idx"),
                      found = zeros(ids.count, 2);
    for (size_t row = 0; row < ids.count; row++) {
        const size_t swapped = row_at(ids, row)[0] > row_at(ids, row)[1];
        for (size_t pick = 0; pick < 2; pick++) {
            cr_assert_eq(route_expert(row_at(routes, row), pick), row_at(ids, row)[pick ^ swapped]);
            row_at(found, row)[pick ^ swapped] = route_weight(&SHAPE, row_at(routes, row), pick);
        }
    }
    fixture_expect(&fixture, "topk_weight", found);
}

static void check_layer(void)
{
    const struct rows stream = tensor("", "in");
    struct rows x = mix("self_attention_res_", "block_residual_in", stream);
    rms_norm(x, x, tensor("", "input_layernorm_weight").data, (float)SHAPE.epsilon);
    if (tensor("", "block_residual_out").count > tensor("", "block_residual_in").count)
        rows_clear(stream);
    rows_add(stream, json_is_true(json_object_get(fixture.root, "is_mla"))
                         ? attend(&MLA_BLOCK, "self_attn_", x, NULL)
                         : attend(&KDA_BLOCK, "self_attn_", x, NULL));
    x = mix("mlp_res_", "block_residual_out", stream);
    rms_norm(x, x, tensor("", "post_attention_layernorm_weight").data, (float)SHAPE.epsilon);
    rows_add(stream, moe("mlp_", x));
    fixture_expect(&fixture, "out", stream);
}

Test(layer_fixtures, kda)
{
    with_fixture("kda_layer1", check_kda);
    with_fixture("kda_layer8", check_kda);
}

Test(layer_fixtures, mla)
{
    with_fixture("mla", check_mla);
}

Test(layer_fixtures, router)
{
    with_fixture("router", check_router);
}

Test(layer_fixtures, moe)
{
    with_fixture("moe", check_moe);
}

Test(layer_fixtures, attention_residual)
{
    with_fixture("attnres", check_mix);
}

Test(layer_fixtures, whole_layers)
{
    with_fixture("layer_kda", check_layer);
    with_fixture("layer_mla", check_layer);
}
