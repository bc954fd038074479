-- Guaranteed shares, new limits, reservations that change size, and word of pressure.

local expect = dofile("expect.lua")
expect.invalid("hold_back_time", troupe.configure, { hold_back_time = "soon" })
troupe.configure { limit = "32MiB", hold_back_time = 0.05 }
local MiB = 1 << 20
local cpu = troupe.device("cpu")
local s = cpu:make_stream()

do
  local paying <close> = cpu:make_budget("paying", "50%", { guaranteed = "25%" })
  expect.equal(paying:name(), "paying")
  expect.equal(paying:stats().guaranteed_bytes, 8 * MiB)
  expect.equal(cpu:stats().guaranteed_bytes, 8 * MiB)
  expect.error("out_of_memory", "", s.allocate, s, 28 * MiB)
  expect.error("out_of_memory", "", cpu.make_budget, cpu, "greedy", "100%", { guaranteed = "100%" })
  expect.invalid("guarantee", cpu.make_budget, cpu, "typo", MiB, { guarantee = 1 })

  paying:set_limit(4 * MiB)
  expect.equal(paying:stats().guaranteed_bytes, 4 * MiB)
  paying:set_limit("16MiB", 0)
  expect.equal(paying:stats().limit_bytes, 16 * MiB)
  expect.equal(cpu:stats().guaranteed_bytes, 0)
  expect.invalid("the limit must be", paying.set_limit, paying)
  expect.invalid("reservation", paying.resize, paying, MiB)
end

do
  local tenant <close> = cpu:make_budget("tenant", 8 * MiB)
  local other <close> = s:allocate(4 * MiB, tenant)
  local room <close> = tenant:reserve(2 * MiB):get()
  expect.invalid("budget", room.resize, room, MiB, { budget = tenant })
  room:resize(4 * MiB):get()
  local late = room:resize(6 * MiB, { timeout = 0 })
  expect.error("timed_out", "", late.get, late)
  room:resize(MiB)
  expect.equal(room:stats().limit_bytes, MiB)
end

local word = cpu:pressure()
local hog <close> = s:allocate(24 * MiB)
local request <close> = s:async_allocate(12 * MiB)
local pressure = word:get()
expect.equal(pressure.bytes_short, 4 * MiB)
expect.equal(pressure.over_budget, false)
expect.equal(pressure.budget, nil)
