-- On a device whose memory the host cannot touch, all but the kernels works.

local expect = dofile("expect.lua")
troupe.configure { device = "cuda:0", limit = "8MiB" }
local gpu = troupe.device()
local s, host = gpu:make_stream(), troupe.device("cpu"):make_stream()
local x, pinned = s:allocate(8), gpu:allocate_pinned(8)
expect.equal(x:place(), "cuda:0")

expect.error("not_supported", "cannot run on cuda:0", s.submit, s, "iota", x)
expect.error("not_supported", "cannot run on cuda:0", s.submit, s, "iota", pinned)
expect.error("not_supported", "copy it across first", host.submit, host, "iota", x)

s:upload(x, { 1, 2 })
s:copy(pinned, x)
host:submit("scale", pinned, pinned, 3)
s:copy(x, pinned)
expect.equal(table.concat(s:download(x, "float"):get(), " "), "3.0 6.0")

-- A GPU stream reuses a dropped block at once, so a new buffer can be behind a hold too.
local other = gpu:make_stream()
local old = s:allocate("5MiB")
local hold <close> = s:hold()
s:fill(old, 1)
old:drop()
local filled = other:fill(s:async_allocate("5MiB"):get(), 2):sync()
expect.error("deadlock", "holds a stream", filled.get, filled)
