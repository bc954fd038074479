-- A wait that only the script could end is an error, and one that is merely slow is not.

local expect = dofile("expect.lua")
troupe.configure { limit = "16MiB", hold_back_time = 0.7 }
local cpu = troupe.device("cpu")
local held, reader, follower = cpu:make_stream(), cpu:make_stream(), cpu:make_stream()
local x, y = held:allocate(4), held:allocate(4)
local function deadlock(cause, future) return expect.error("deadlock", cause, future.get, future) end

do -- The hold reaches a third stream through a read, a write after that read, and a mark.
  local hold <close> = held:hold()
  held:copy(y, x)
  follower:wait(reader:fill(x, 0))
  deadlock("holds a stream, since", follower:download(y))
end
follower:sync():get()

do
  local hold <close> = held:hold()
  troupe.spawn(hold.release, hold)
  expect.error("deadlock", "no other coroutine can run", coroutine.wrap(function() held:sync():get() end))
end

local hog = held:allocate("12MiB")
do
  local request <close> = reader:async_allocate("12MiB")
  deadlock("memory that only the script can free", request)
end

-- A timeout that is too long to count is none.
for _, timeout in ipairs { 1e10, math.huge } do
  local request <close> = reader:async_allocate("12MiB", { timeout = timeout })
  deadlock("memory that only the script can free", request)
end

-- A request will time out, later than a deadlock would be reported.
local hold <close> = held:hold()
local hopeless = reader:async_allocate("12MiB", { timeout = 2.5 })
expect.error("timed_out", "", hopeless.get, hopeless)

do -- A reservation that is alone in waiting to grow is preempted as late.
  local room <close> = cpu:make_budget("tenant", "100%"):reserve("1MiB"):get()
  local grown = room:resize("12MiB")
  expect.error("preempted", "", grown.get, grown)
end
hog:drop()

-- So is work that is not behind the hold, though it reads what held work reads.
local source, total = reader:allocate("8MiB"), reader:allocate(4)
reader:fill(source, 0):sync():get()
held:copy(x, source:range(0, 4))
local before = os.clock()
reader:submit("sum", total, source):sync():get()
local one_second = math.ceil(1 / (os.clock() - before))
for _ = 1, one_second do reader:submit("sum", total, source) end
reader:sync():get()
