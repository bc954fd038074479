-- A command waits for whatever wrote its input, even on another stream. Nobody has to say so.

local cpu = troupe.device("cpu")
local transfers, compute = cpu:make_stream(), cpu:make_stream()
local x, y = transfers:allocate(3 * 4), compute:allocate(3 * 4)

local hold = transfers:hold() -- As if the upload were slow.
transfers:upload(x, { 1, 2, 3 })
local scaled = compute:submit("scale", y, x, 10)
assert(not scaled:finished())
print("The kernel is waiting for an upload on another stream.")

hold:release()
local result = transfers:download(y, "float"):get()
assert(result[1] == 10 and result[2] == 20 and result[3] == 30)
print("Now it has run: " .. table.concat(result, ", "))
