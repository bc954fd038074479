-- A full stream refuses commands, and `writable` says when to try again.

troupe.configure { max_backlog = 4 }
local stream = troupe.device():make_stream()
local buffer = stream:allocate(8)
local hold = stream:hold() -- It counts as a command.

local refusals = 0
local producer = troupe.spawn(function()
  for byte = 1, 7 do
    while true do
      local ok, why = pcall(stream.fill, stream, buffer, byte)
      if ok then break end
      assert(why.code == "queue_full")
      refusals = refusals + 1
      stream:writable():get()
    end
  end
end)

coroutine.yield() -- The producer runs until it has to wait.
assert(refusals == 1 and stream:stats().unfinished_commands == 4)
print("The producer is waiting for room.")

hold:release()
producer:get()
stream:sync():get()
assert(stream:download(buffer):get() == string.rep("\7", 8))
print("All of its commands have run.")
