-- Drop a buffer at any time. Its memory stays pending until its commands have finished.

local MiB = 1 << 20
local device = troupe.device()
local stream = device:make_stream()
local source, copy = stream:allocate(MiB), stream:allocate(MiB)

local hold = stream:hold()
stream:fill(source, string.byte("a"))
stream:copy(copy, source)
source:drop()
assert(device:stats().live_bytes == MiB)

-- Nothing that is allocated meanwhile can spoil it.
local other = device:make_stream()
do
  local scribble <close> = other:allocate(MiB)
  other:fill(scribble, string.byte("z")):sync():get()
end

hold:release()
assert(stream:download(copy):get() == string.rep("a", MiB))
print("The copy read a buffer that had been dropped before it ran.")

device:drain():get()
assert(device:stats().pending_bytes == 0)
