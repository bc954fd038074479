local s = troupe.device("cpu"):make_stream()
s:hold()
troupe.spawn(function()
  error({}) -- fails: table
end)
s:sync():get()
