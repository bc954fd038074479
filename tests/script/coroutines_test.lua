-- A future can be awaited anywhere.

local expect = dofile("expect.lua")
local s = troupe.device("cpu"):make_stream()
local x = s:allocate(2)
s:upload(x, "ok")
local function fetch() return s:download(x):get() end

local results = table.pack(troupe.spawn(function(...) return fetch(), ... end, nil, 3):get())
assert(results.n == 3 and results[1] == "ok" and results[2] == nil and results[3] == 3)

-- The main chunk's wait lets a coroutine end it.
local hold = s:hold()
troupe.spawn(hold.release, hold)
expect.equal(fetch(), "ok")

-- Where a wait cannot yield, it blocks.
expect.equal(("a-a"):gsub("a", fetch), "ok-ok")
local generator = coroutine.wrap(function() coroutine.yield(fetch()) end)
expect.equal(generator(), "ok")
local finalized
setmetatable({}, { __gc = function() finalized = fetch() end })
collectgarbage()
expect.equal(finalized, "ok")

local once = s:sync()
once:get()
assert(once:ready() and not once:cancel())
expect.invalid("already used", once.get, once)

-- Cancelling ends the wait, but not the command or the coroutine.
hold = s:hold()
local ran
local download, worker = s:download(x), troupe.spawn(function() ran = fetch() end)
assert(download:cancel() and worker:cancel())
expect.error("cancelled", "cancelled", download.get, download)
expect.error("cancelled", "cancelled", worker.get, worker)
hold:release()
repeat coroutine.yield() until ran

local workers, total = {}, 0
for n = 1, 1000 do workers[n] = troupe.spawn(function() return #fetch() * n end) end
for _, each in ipairs(workers) do total = total + each:get() end
expect.equal(total, 1000 * 1001)
