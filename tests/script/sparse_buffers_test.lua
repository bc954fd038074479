-- Sparse buffers, on the CPU or on the device that the first argument names.

local expect = dofile("expect.lua")
troupe.configure { limit = "16MiB", hold_back_time = 0.05 }
local device = troupe.device(... or "cpu")
local s = device:make_stream()
local function fails(code, cause, future) return expect.error(code, cause, future.get, future) end

local tenant = device:make_budget("tenant", "8MiB")
local kv = s:allocate_sparse("64GiB", tenant)
local page = kv:page_bytes()
local keys, values = kv:range(0, 4), kv:range("32GiB", 4)
expect.equal(kv:size(), 64 << 30)
expect.invalid("committed", s.fill, s, keys, 0)

kv:commit({ keys, values }, { timeout = 60 }):get()
expect.equal(kv:committed_bytes(), 2 * page)
expect.equal(tenant:stats().used_bytes, 2 * page)
s:upload(keys, "keys")
s:copy(values, keys)
expect.equal(s:download(values):get(), "keys")

fails("over_budget", "tenant", kv:commit { kv:range(page, 1), kv:range("1GiB", "10MiB") })
expect.equal(kv:committed_bytes(), 2 * page)

do -- A page stays for the commands before its decommit.
  local hold <close> = s:hold(troupe.use(keys))
  local read = s:download(keys)
  kv:decommit { keys, values }
  expect.invalid("committed", s.download, s, keys)
  local all = kv:commit { kv:range("1GiB", "8MiB") }
  fails("deadlock", "holds a stream", all)
  hold:release()
  expect.equal(read:get(), "keys")
  all:get()
  expect.equal(kv:committed_bytes(), 8 << 20)
end

local plain = s:allocate(4)
expect.invalid("is not sparse", plain.commit, plain, { plain })
expect.invalid("is not sparse", plain.page_bytes, plain)
expect.invalid("the ranges must be a list, not a range", kv.commit, kv, keys)
expect.invalid("element 2 of the ranges must be a range", kv.commit, kv, { keys, 4 })
expect.invalid("of another buffer", kv.decommit, kv, { plain:range(0, 4) })
