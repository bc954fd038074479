local own
own = troupe.spawn(function()
  own:get() -- fails: this wait can never finish
end)
