-- A script has all of Lua's own library, and a mistake with it is an error rather than a crash.

local expect = require("expect")
local s = troupe.device("cpu"):make_stream()
local x = s:allocate(4)

expect.equal(debug.getinfo(1, "S").what, "main")
expect.equal(load(string.dump(function() return 42 end))(), 42)
expect.equal(load("return answer", "text", nil, { answer = 42 })(), 42)
expect.equal(getmetatable(x).__name, "buffer")

expect.error(nil, "table expected", setmetatable, x, {})
expect.error(nil, "attempt to index", function() x.size = 1 end)
expect.invalid("not a table", s.fill, s, setmetatable({}, { __index = x }), 0)
expect.invalid("must be a buffer or a range", s.fill, s, io.stdout, 0)

local main = coroutine.running()
troupe.spawn(function()
  expect.error(nil, "only troupe may resume", coroutine.resume, main)
  expect.error(nil, "only troupe may resume", coroutine.close, main)
end):get()

local own = coroutine.create(coroutine.yield)
assert(coroutine.resume(own) and coroutine.close(own))

local function wrap_forever() coroutine.wrap(wrap_forever)() end
expect.error(nil, "stack overflow", wrap_forever)

local options = {}
setmetatable(options, { __index = function() s:async_allocate(1, options) end })
expect.error(nil, "stack overflow", s.async_allocate, s, 1, options)
