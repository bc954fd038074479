local s = troupe.device("cpu"):make_stream()
setmetatable({}, {
  __gc = function() s:allocate(-1) end -- fails: the size must be
})
collectgarbage()
