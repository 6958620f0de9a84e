-- The handler and fields of iso8583-switch.yaml, for ISO 8583:1987 in ASCII, with bitmaps and binary fields in hex.

-- The sizes of fields 1 to 128, sixteen to a row. LL and LLL are the digits of a length in front of the field.
-- Field 1 is the secondary bitmap, and 65 would be a third. Check the others against your hosts' specifications.
local SIZES = {}
for size in ([[
  16  LL  6   12  12  12  10  8   8   8   6   6   4   4   4   4
  4   4   3   3   3   3   3   3   2   2   1   9   9   9   9   LL
  LL  LL  LL  LLL 12  6   2   3   8   15  40  LL  LL  LLL LLL LLL
  3   3   3   16  16  LLL LLL LLL LLL LLL LLL LLL LLL LLL LLL 16
  -   1   2   3   3   3   4   4   6   10  10  10  10  10  10  10
  10  12  12  12  12  16  16  16  16  42  1   2   5   7   42  16
  17  25  LL  LL  LL  LL  LL  LLL LLL LLL LLL LLL LLL LLL LLL LLL
  LLL LLL LLL LLL LLL LLL LLL LLL LLL LLL LLL LLL LLL LLL LLL 16
]]):gmatch("%S+") do SIZES[#SIZES + 1] = tonumber(size) or size end
local LENGTHS = {LL = "^%d%d", LLL = "^%d%d%d"}

local function bit(number) return 1 << (63 - (number - 1) % 64) end
local function bitmap(hex) return #hex == 16 and not hex:find("%X") and tonumber(hex, 16) end

-- Returns the fields up to `last` by their numbers, and whether the message ends there. A broken one has no fields.
local function parse(bytes, last)
  local fields, at, present = {}, 21, bitmap(bytes:sub(5, 20))
  for number = 1, last do
    if number == 65 then present = bitmap(fields[1] or "0000000000000000") end
    if not present then return {} end
    if present & bit(number) ~= 0 then
      local size = SIZES[number]
      if type(size) == "string" then
        local digits = LENGTHS[size] and bytes:match(LENGTHS[size], at)
        if not digits then return {} end
        size, at = tonumber(digits), at + #digits
      end
      if at + size - 1 > #bytes then return {} end
      fields[number], at = bytes:sub(at, at + size - 1), at + size
    end
  end
  return fields, at == #bytes + 1
end

-- The response to a request, with this code in field 39. It repeats only fields of a fixed size, and no card data.
local function response(bytes, fields, code)
  fields[39] = code
  local primary, body = 0, ""
  for _, number in ipairs({3, 4, 7, 11, 12, 13, 37, 39, 41, 42, 49}) do
    if fields[number] then primary, body = primary | bit(number), body .. fields[number] end
  end
  if fields[70] then primary, body = primary | bit(1), ("%016X"):format(bit(70)) .. body .. fields[70] end
  return ("%s%c0%016X"):format(bytes:sub(1, 2), bytes:byte(3) + 1, primary) .. body
end

function terminal(bytes) return parse(bytes, 41)[41] end
function stan(bytes) return parse(bytes, 11)[11] end
function now() return os.date("!%m%d%H%M%S") end
function no_route(bytes) return response(bytes, parse(bytes, 70), "92") end

-- Approves a sign-on, a sign-off or an echo test. Anything else, such as a change of keys, is "not supported".
function network_answer(bytes)
  if not bytes:find("^080[01]") then return nil end
  local fields = parse(bytes, 70)
  return response(bytes, fields, (fields[70] == "001" or fields[70] == "002" or fields[70] == "301") and "00" or "40")
end

function on_message(message, connection)
  local bytes = message.bytes
  -- A host may drop its connection over a broken message, and every terminal's requests are on it.
  local fields, is_whole = parse(bytes, 128)
  if not (is_whole and bytes:find("^0[1-8][02][01]")) then return connection:close("not an ISO 8583 request") end
  local answer = network_answer(bytes)
  if answer then return message:reply(answer) end
  if not (fields[11] and fields[41]) then return message:reply(response(bytes, fields, "30")) end -- format error
  -- A swiped card may have its number only in track 2.
  message:set("bin", (fields[2] or fields[35] or ""):match("^%d%d%d%d%d%d%d%d"))
end
