-- Three models take turns in room for two. A command brings in what it declares.

troupe.configure { limit = "20MiB" }
local device = troupe.device("cpu")
local stream = device:make_stream { name = "compute" }

local weights = {}
for number, name in ipairs { "small", "medium", "large" } do
  weights[number] = device:make_region(name):allocate("8MiB") -- Addresses, and no memory yet.
  stream:fill(weights[number], number)
end

for number, each in ipairs(weights) do
  assert(stream:download(each:range(0, 1)):get():byte() == number)
end

assert(device:stats().peak_reserved_bytes <= 20 << 20)
for _, each in ipairs(device:evictions()) do
  print(("%d bytes of %s went for %s"):format(each.bytes, each.region, each.forced_by))
end

-- A sparse buffer has memory only where it is committed.
local cache <close> = stream:allocate_sparse("64GiB")
local keys, values = cache:range(0, "4KiB"), cache:range("32GiB", "4KiB")
cache:commit { keys, values }:get()
stream:fill(keys, 1)
assert(cache:committed_bytes() == 2 * cache:page_bytes())
cache:decommit { keys, values }
