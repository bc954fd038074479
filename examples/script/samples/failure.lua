-- A failed task fails what reads its output, and nothing else, until that is overwritten.

local stream = troupe.device("cpu"):make_stream()
local x, y, unrelated = stream:allocate(16), stream:allocate(16), stream:allocate(16)

local function outcome(mark)
  local finished = mark:sync()
  local ok, why = pcall(finished.get, finished)
  print(ok and "succeeded" or why)
  return ok and "succeeded" or why.code
end

assert(outcome(stream:submit("fail", x)) == "task_failed")
assert(outcome(stream:submit("add", y, x, x)) == "dependency_failed")
assert(outcome(stream:submit("iota", unrelated)) == "succeeded")

stream:upload(x, { 1, 2, 3, 4 })
assert(outcome(stream:submit("add", y, x, x)) == "succeeded")
