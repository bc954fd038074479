-- Nothing that a script can reach lets it forge a handle or corrupt the interpreter.

local expect = dofile("expect.lua")
local s = troupe.device("cpu"):make_stream()
local x = s:allocate(4)

expect.equal(getmetatable(x), false)
expect.error(nil, "table expected", setmetatable, x, {})
expect.error(nil, "attempt to index", function() x.size = 1 end)
expect.invalid("not a table", s.fill, s, setmetatable({}, { __name = "buffer", __index = x }), 0)
getmetatable(io.stdout).__name = "buffer"
expect.invalid("must be a buffer or a range", s.fill, s, io.stdout, 0)
assert(debug.traceback and not (debug.setmetatable or debug.getregistry or package or require))

local binary, file = string.dump(function() end), os.tmpname()
assert(io.open(file, "wb")):write(binary):close()
expect.error(nil, "binary chunk", assert, load(binary, "dumped", "b"))
expect.error(nil, "binary chunk", assert, loadfile(file))
expect.error(nil, "binary chunk", dofile, file)
os.remove(file)
expect.equal(load("return type")(), type)
expect.equal(load("return answer", "text", nil, { answer = 42 })(), 42)

local main = coroutine.running()
troupe.spawn(function()
  expect.error(nil, "only troupe may resume", coroutine.resume, main)
  expect.error(nil, "only troupe may resume", coroutine.close, main)
end):get()

local function wrap_forever() coroutine.wrap(wrap_forever)() end
expect.error(nil, "stack overflow", wrap_forever)

local options = {}
setmetatable(options, { __index = function() s:async_allocate(1, options) end })
expect.error(nil, "stack overflow", s.async_allocate, s, 1, options)

local chain = coroutine.create(print)
for _ = 1, 30000 do
  local previous = chain
  chain = coroutine.create(function()
    local link <close> = setmetatable({}, { __close = function() assert(coroutine.close(previous)) end })
    coroutine.yield()
  end)
  coroutine.resume(chain)
end
expect.error(nil, "stack overflow", assert, coroutine.close(chain))
