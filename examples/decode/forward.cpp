#include "examples/decode/forward.hpp"

#include <spdlog/fmt/fmt.h>

#include <set>

namespace decode {
namespace {

/// Collects a task's accesses, and gives the address of each, which no eviction changes.
struct declarations {
  template <class T>
  T* operator()(const troupe::typed_access<T>& access) {
    list.push_back(access);
    return access.view().data();
  }

  affine_view operator()(const affine& both) {
    return {(*this)(troupe::read<float>(both.weight)), (*this)(troupe::read<float>(both.bias))};
  }

  std::vector<troupe::access> list;
};

} // namespace

forward_pass::forward_pass(const troupe::device& device, const model& to_run)
    : gpt(to_run), stream(device.make_stream({.name = gpt.weights.name()})),
      layout(gpt.size, stream.allocate_sparse(1).page_bytes()),
      hidden_(stream.allocate(batch_tokens * gpt.size.width * sizeof(float))),
      best_(stream.allocate(batch_tokens * sizeof(candidate))) {
  const troupe::region scratch = device.make_region(gpt.weights.name() + " scratch",
                                                    {.on_eviction = troupe::eviction::discard});
  scratch_ = scratch.allocate(scratch_widths * hidden_.size());
}

troupe::future<std::vector<candidate>> forward_pass::submit(std::span<const chunk> batch) {
  submit_embedding(batch);
  for (std::size_t index = 0; index < gpt.layers.size(); ++index)
    submit_layer(batch, index);
  submit_choice(batch);
  return stream.download(troupe::read<candidate>(best_, {.count = batch.size()}));
}

std::size_t forward_pass::task_bytes() const noexcept {
  const std::size_t layer_bytes = 3 * gpt.layers[0].mlp_in.weight.size();
  return std::max(layer_bytes + scratch_.size(), gpt.positions.size()) + hidden_.size();
}

void forward_pass::submit_embedding(std::span<const chunk> batch) {
  std::vector<token> ids;
  std::vector<token> positions;
  std::set<std::size_t> slices;
  for (const chunk& each : batch)
    for (std::size_t at = 0; at < each.tokens.size(); ++at) {
      ids.push_back(each.tokens[at]);
      positions.push_back(static_cast<token>(each.position + at));
      slices.insert(each.tokens[at] / gpt.size.slice_rows());
    }

  const auto add = [&](const std::vector<token>& rows, std::size_t first, auto& table) {
    stream.submit(
        {.name = "embed"},
        [size = gpt.size, rows, first](troupe::task&, auto from, auto hidden) {
          add_rows(size, rows, first, from, hidden.data());
        },
        troupe::read<float>(table), troupe::write<float>(hidden_));
  };
  stream.fill(hidden_, 0);
  add(positions, 0, gpt.positions);
  for (const std::size_t slice : slices)
    add(ids, slice * gpt.size.slice_rows(), gpt.embeddings[slice]);
}

void forward_pass::submit_layer(std::span<const chunk> batch, std::size_t index) {
  declarations declare;
  const layer& own = gpt.layers[index];
  const layer_view weights{declare(own.attention_norm), declare(own.attention_in),
                           declare(own.attention_out),  declare(own.mlp_norm),
                           declare(own.mlp_in),         declare(own.mlp_out)};
  std::vector<sequence_view> sequences;
  for (const chunk& each : batch) {
    float* cache = declare(troupe::use<float>(*each.cache));
    sequences.push_back({each.position, each.tokens.size(), cache + layout.keys(index),
                         cache + layout.values(index)});
  }
  float* hidden = declare(troupe::write<float>(hidden_));
  float* scratch = declare(troupe::overwrite<float>(scratch_));
  stream.submit(
      {.name = fmt::format("layer {}", index)},
      [=, size = gpt.size](troupe::task&) { run_layer(size, weights, sequences, hidden, scratch); },
      declare.list);
}

void forward_pass::submit_choice(std::span<const chunk> batch) {
  std::vector<std::size_t> last;
  std::size_t rows = 0;
  for (const chunk& each : batch) {
    rows += each.tokens.size();
    last.push_back(rows - 1);
  }
  for (std::size_t slice = 0; slice < gpt.embeddings.size(); ++slice)
    stream.submit(
        {.name = "choose"},
        [size = gpt.size, slice, last](troupe::task&, auto weight, auto bias, auto table,
                                       auto hidden, auto scratch, auto best) {
          choose_tokens(size, {weight.data(), bias.data()}, slice * size.slice_rows(), table, last,
                        hidden.data(), scratch.data(), best);
        },
        troupe::read<float>(gpt.final_norm.weight), troupe::read<float>(gpt.final_norm.bias),
        troupe::read<float>(gpt.embeddings[slice]), troupe::read<float>(hidden_),
        troupe::overwrite<float>(scratch_),
        slice == 0 ? troupe::overwrite<candidate>(best_) : troupe::write<candidate>(best_));
}

} // namespace decode
