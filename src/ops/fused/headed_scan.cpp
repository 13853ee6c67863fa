#include "ops/fused/pass.h"
#include "ops/reference/operators.h"

namespace lockstep {
namespace {

/// A buffer with one vector a head, or one for all if `head_stride` is 0.
struct Heads {
  Buffer buffer;
  int width;
  int head_stride;
};

Value record(FusedPass& pass, const HeadedScan& in, const Param& skip) {
  const Value rows = in.value;
  const int heads = in.rate.width;
  const int head_width = in.value.width / heads;
  const int key_stride = in.key.width == in.state ? 0 : in.state;
  const Heads q{pass.buffer(in.query), in.state, key_stride};
  const Heads k{pass.buffer(in.key), in.state, key_stride};
  const Heads v{pass.buffer(in.value), head_width, head_width};
  const Buffer decay = pass.allocate(rows, heads);
  const Buffer match = pass.allocate(rows, heads);
  const Buffer gain = pass.allocate(rows, heads);

  const auto use = [&pass](const Heads& x) {
    return kernels::HeadMatrix{pass.use(x.buffer.columns(0, x.width)), x.head_stride};
  };
  const auto decayed_sum = [=, &pass](Heads query, Heads key, Heads value, bool reversed,
                                      const Buffer& own_gain, const Buffer& out) {
    const bool short_lines = rows.length <= kernels::DecayedSum::kShortLine;
    const Buffer pairs = short_lines ? pass.allocate(rows, heads * rows.length) : Buffer{};
    pass.per_line(rows, kernels::DecayedSum{use(query), use(key), use(value), pass.use(decay),
                                            reversed ? kernels::Matrix{} : pass.use(in.carry),
                                            pass.use(own_gain), pass.use(pairs), pass.use(out),
                                            heads, key.width, value.width, rows.length, reversed});
  };
  const auto raw_gradient = [=, &pass](Heads query, Heads key, Heads value, bool reversed) {
    const Buffer out = pass.allocate(rows, heads * value.width);
    decayed_sum(query, key, value, reversed, {}, out);
    return out;
  };
  const auto head_inputs = [=, &pass] {
    return kernels::HeadInputs{use(q), use(k), pass.use(in.now), heads, in.state};
  };

  pass.per_row(rows, kernels::HeadScalars{head_inputs(), pass.use(in.rate), pass.weight(skip),
                                          pass.use(decay), pass.use(match), pass.use(gain)});
  const Value y = pass.create(rows, rows.width);
  decayed_sum(q, k, v, false, gain, pass.buffer(y));

  pass.on_backward([=, &pass] {
    const Heads dy{pass.gradient(y), head_width, head_width};
    const Buffer raw_query = raw_gradient(dy, v, k, false);
    const Buffer raw_key = raw_gradient(v, dy, q, true);
    const Buffer raw_value = raw_gradient(k, q, dy, true);
    const Buffer skip_terms = pass.allocate(rows, heads);
    const auto into = [&](Value x) { return pass.use(pass.new_gradient(x)); };
    pass.per_line(
        rows, kernels::OwnTermBackward{
                  head_inputs(), use(v).matrix, pass.use(in.carry), pass.use(match), pass.use(gain),
                  pass.use(dy.buffer), pass.use(raw_query), pass.use(raw_key), pass.use(raw_value),
                  into(in.query), into(in.key), into(in.value), into(in.carry), into(in.now),
                  into(in.rate), pass.use(skip_terms), head_width, rows.length});
    pass.sum_into(skip, rows, skip_terms);
  });
  return y;
}

}  // namespace

Value headed_scan(const HeadedScan& in, const Param& skip) {
  const int heads = in.rate.width;
  require(same_shape(in.query, in.key) && same_shape(in.rate, in.carry) &&
              same_shape(in.rate, in.now) && same_rows(in.value, in.key) &&
              same_rows(in.value, in.rate),
          "headed_scan: the shapes differ");
  require(in.value.width % heads == 0 && skip.shape == Shape{heads} &&
              (in.key.width == in.state || in.key.width == heads * in.state),
          "headed_scan: the widths do not fit the heads");
  // The cheaper of the two ways to compute it: by pairs of positions, or with a state.
  in.value.pass->count(in.value,
                       std::min((heads * in.state + in.value.width) * (in.value.length + 1) / 2.0,
                                3.0 * in.state * in.value.width));
  FusedPass* pass = in.value.pass->fused();
  return pass == nullptr ? reference::headed_scan(in, skip) : record(*pass, in, skip);
}

}  // namespace lockstep
