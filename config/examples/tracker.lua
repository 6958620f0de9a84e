-- The framing and the handler of tracker.yaml.

local LOGIN, LOCATION, STATUS, ALARM = 0x01, 0x12, 0x13, 0x16
local HEADERS = {["\x78\x78"] = ">xx I1", ["\x79\x79"] = ">xx I2"}

function frame_length(bytes)
  if #bytes < 4 then return nil end
  local header = HEADERS[bytes:sub(1, 2)]
  if not header then return false, "a packet starts with 78 78 or 79 79" end
  local length, start = string.unpack(header, bytes)
  if length < 5 then return false, "the length leaves no room for a type, a serial and a CRC" end
  return start - 1 + length + 2
end

-- GT06's "CRC-ITU" is CRC-16/X-25.
local function crc(bytes)
  local sum = 0xffff
  for at = 1, #bytes do
    sum = sum ~ bytes:byte(at)
    for _ = 1, 8 do sum = (sum >> 1) ~ (sum & 1) * 0x8408 end
  end
  return sum ~ 0xffff
end

local function acknowledgement(kind, serial)
  local checked = string.pack(">B B I2", 5, kind, serial)
  return "\x78\x78" .. checked .. string.pack(">I2", crc(checked)) .. "\r\n"
end

local function position(content)
  local year, month, day, hour, minute, second, latitude, longitude, speed, flags =
    string.unpack(">BBBBBB x I4 I4 B I2", content)
  if flags & 0x0400 == 0 then latitude = -latitude end -- south
  if flags & 0x0800 ~= 0 then longitude = -longitude end -- west
  return (',"time":"%d-%02d-%02dT%02d:%02d:%02d","fix":%s,"lat":%.6f,"lon":%.6f,"kmh":%d,"course":%d'):format(
    2000 + year, month, day, hour, minute, second,
    flags & 0x1000 ~= 0, latitude / 1800000, longitude / 1800000, speed, flags & 0x03ff)
end

function on_message(message, connection)
  local packet, state = message.bytes, connection.state
  local serial, sum, stop = string.unpack(">I2 I2 c2", packet, -6)
  if stop ~= "\r\n" then return connection:close("a packet does not end where its length says") end
  if sum ~= crc(packet:sub(3, -5)) then return message:drop() end -- as the protocol asks
  local _, start = string.unpack(HEADERS[packet:sub(1, 2)], packet)
  local kind, content = packet:byte(start), packet:sub(start + 1, -7)

  if kind == LOGIN then
    -- The IMEI is a zero and 15 digits, two to a byte. Only digits pass, so it needs no escaping in JSON.
    state.imei = #content >= 8 and ("%016x"):format(string.unpack(">i8", content)):match("^0(%d+)$")
  end
  if not state.imei then return connection:close("no valid login") end
  if kind == LOGIN or kind == STATUS or kind == ALARM then connection:send(acknowledgement(kind, serial)) end

  local has_position = (kind == LOCATION or kind == ALARM) and #content >= 18
  message.bytes = ('{"imei":"%s","type":%d,"serial":%d%s,"content":"%s"}'):format(
    state.imei, kind, serial, has_position and position(content) or "", culvert.base64_encode(content))
end
