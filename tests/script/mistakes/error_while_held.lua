local s = troupe.device("cpu"):make_stream()
s:hold()
local finished = s:sync()
local cleanup <close> = setmetatable({}, { __close = function() finished:get() end })
s:alocate(4) -- fails: method 'alocate'
