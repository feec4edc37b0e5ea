-- For wrk: no path repeats, so that Guard can neither remember a verdict nor fold a record.
local number = os.time() * 1000000

function request()
  number = number + 1
  return wrk.format(nil, string.format("/1k/%.0f", number))
end
