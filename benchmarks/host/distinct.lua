-- For wrk: no two requests have the same path or headers. The origin gives each response an id of its own.
local number = os.time() * 1000000

function request()
  number = number + 1
  wrk.headers["X-Request-Id"] = string.format("%.0f", number)
  return wrk.format(nil, string.format("/1k/%.0f", number))
end
