local s = troupe.device("cpu"):make_stream()
local x = s:allocate(4)
x:drop()
s:fill(x, 0) -- fails: stream:fill: the destination was dropped at use_after_drop.lua:3
