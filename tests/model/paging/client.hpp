#pragma once

#include "tests/model/paging/history.hpp"
#include "tests/model/paging/stage.hpp"

#include <span>

namespace troupe::model::paging {

/// One thread of a script. It takes its steps through troupe, and writes them in a history.
class client {
public:
  client(const stage& shared, std::size_t number, std::atomic<std::size_t>& position);

  void run();

  /// Checks the history. Returns how many commands ran.
  std::size_t judge();

  /// After an early shutdown, only waits for every answer.
  void await_answers();

private:
  struct open_region {
    const region_plan* plan;
    region handle;
    allowance pages;
    residency hold{};
    access_mode held_for{};
    std::vector<ticket> held_pages{};
    bool restoring = false; ///< Whether a restore may be unfinished.
    bool changed = false;
    /// Nothing says when a graph's last replay lets go of a buffer that has been dropped.
    bool has_unknown_members = false;
  };

  /// A buffer, or a region's pointer.
  struct item {
    [[nodiscard]] buffer& real() { return sparse ? sparse : plain; }
    [[nodiscard]] range cell_range(std::size_t at) const { return {offsets[at], sizeof(cell)}; }

    buffer plain{};
    sparse_buffer sparse{};
    std::byte* data = nullptr;
    std::size_t size = 0;
    std::shared_ptr<open_region> home{};
    std::shared_ptr<shadow> model{};
    std::vector<std::size_t> offsets{}; ///< Of its cells.
    std::vector<bool> present{};        ///< Whether each cell is committed.
    std::vector<ticket> pages{};        ///< A sparse buffer has one for each committed page.
    bool was_captured = false;
  };

  /// A task's work on the cells, with all that it needs.
  struct kernel {
    struct part {
      std::byte* at;
      cell* seen;                        ///< Null if it does not look.
      std::optional<std::uint8_t> value; ///< Empty if it does not write.
    };

    void launch(void* native_stream) const;

    const backend* driver;
    std::vector<part> parts{};
  };

  struct task_plan {
    kernel work;
    std::vector<operand> operands{}; ///< Those of the step that there is room for.
    std::vector<access> accesses{};
    std::vector<touch> touches{};
  };

  struct captured_graph {
    graph handle{};
    std::vector<touch> touches{};
    std::vector<operand> operands{};
    std::vector<ticket> pages{}; ///< Of the buffers that it keeps.
  };

  void take(const step& next);
  void settle();
  void hold_back(const step& next);
  [[nodiscard]] std::string step_name() const;
  [[nodiscard]] static wait_options options_of(const step& next);

  [[nodiscard]] bool is_excused(const step& asked, const error& why) const;

  /// For a step that has no slot or region to go by.
  [[nodiscard]] std::size_t owner_of(const step& next) const {
    return plan_.tenants ? next.shape % owner_count : 0;
  }

  /// Waits for the answer, and throws its error unless that is excused.
  template <class T>
  bool granted(const step& asked, const future<T>& answer) const {
    answer.wait();
    const error* why = answer.error();
    if (why != nullptr && !is_excused(asked, *why))
      throw *why;
    return why == nullptr;
  }

  /// Fails unless it is a want of memory.
  static void expect_refusal(const error& why);

  // In client_memory.cpp.
  void renew(const step& next);
  bool allocate_in_region(const step& next, const slot_plan& slot, item& made);
  bool allocate_ordinary(const step& next, const slot_plan& slot, item& made);
  void lay_out(const step& next, item& made) const;
  void drop(std::size_t index);
  void retire(std::vector<ticket>& pages);
  void commit(const step& next);
  void decommit(const step& next);
  void squeeze(const step& next);
  void flood(const step& next);

  // In client_regions.cpp.
  [[nodiscard]] std::shared_ptr<open_region> open(std::size_t index) const;
  [[nodiscard]] std::vector<item*> members_of(const open_region& all);
  [[nodiscard]] open_region* held_region(const step& next);
  void evict(const step& next);
  void restore(const step& next);
  void hold(const step& next);
  void let_go(open_region& held);
  void reopen(const step& next);

  // In client_tasks.cpp.
  [[nodiscard]] task_plan plan_task(const step& next);
  void plan_work(const step& next, item& target, access_mode mode, task_plan& plan);
  [[nodiscard]] std::vector<errc> excuses_for(const std::vector<operand>& declared) const;
  void run_task(const step& next);
  void touch_held(const step& next);
  void capture(const step& next);
  void launch(const step& next);
  void drop_graph(captured_graph& gone);

  /// Drops the graphs that would touch the slot's memory after it has gone.
  void drop_graphs_over(std::size_t slot, bool declared_too);

  // In client_transfers.cpp.
  void fill_or_upload(const step& next);
  void copy(const step& next);
  void download(const step& next);

  [[nodiscard]] cell* new_sight();
  [[nodiscard]] std::size_t pages_needed(const item& target) const;
  [[nodiscard]] static access access_to(buffer& target, access_mode mode, range part = {});

  /// Uses are not ordered across streams, so each stream has cells of its own for them.
  [[nodiscard]] bool may_use(const step& next, std::size_t at) const {
    return at % plan_.streams == next.stream;
  }

  void note(command submitted, const mark& done);

  const stage& stage_;
  const script& plan_;
  std::size_t number_;
  std::atomic<std::size_t>& position_;
  std::vector<std::shared_ptr<open_region>> regions_;
  std::vector<std::optional<item>> slots_;
  std::array<captured_graph, graphs_per_client> graphs_;
  std::vector<ticket> retired_; ///< Pages that are free once the commands so far have finished.
  std::vector<std::function<void()>> requests_; ///< Each waits for an answer, and checks it.
  history history_;

  // Where commands put what they see. A GPU needs pinned memory for that.
  std::vector<cell> sights_on_cpu_;
  buffer pinned_sights_;
  std::span<cell> unused_sights_;
};

} // namespace troupe::model::paging
