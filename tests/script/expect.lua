-- What the tests share.

local expect = {}

local function fail(message) error(message, 3) end

function expect.equal(actual, wanted)
  if actual ~= wanted then fail(("got %s, not %s"):format(actual, wanted)) end
end

--- Calls `fn`, which must raise an error with this code, a line, and `cause` in its message.
--- A nil code stands for one of Lua's own errors.
function expect.error(code, cause, fn, ...)
  local ok, why = pcall(fn, ...)
  if ok then fail("no error, where one was expected: " .. cause) end
  local message = code and why.message or tostring(why)
  if why.code ~= code or not message:find(cause, 1, true) then fail("wrong error: " .. tostring(why)) end
  if code and not message:find("^.*%.lua:%d+: ") then fail("no line in: " .. message) end
end

function expect.invalid(cause, fn, ...) return expect.error("invalid_argument", cause, fn, ...) end

return expect
