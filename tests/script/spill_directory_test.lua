-- A save that fails loses nothing.

local expect = dofile("expect.lua")
local folder = os.tmpname()
os.remove(folder)
assert(os.execute("mkdir " .. folder))
troupe.configure { spill_directory = folder }
local cpu = troupe.device("cpu")
assert(os.remove(folder))

local s, model = cpu:make_stream(), cpu:make_region("model")
local x = model:allocate(4)
s:upload(x, "kept")
local evicted = model:evict()
expect.error("io_failed", folder, evicted.get, evicted)
expect.equal(model:stats().resident_bytes, 4)
expect.equal(s:download(x):get(), "kept")
