local s = troupe.device("cpu"):make_stream()
s:hold()
troupe.spawn(function()
  s:sync():get() -- fails: holds a stream, since deadlock.lua:2; other coroutines wait at deadlock.lua:3
end):get()
