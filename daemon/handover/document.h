#pragma once

#include <algorithm>
#include <boost/describe.hpp>
#include <boost/mp11.hpp>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/stream/relay_table.h"
#include "daemon/handover/codec.h"

// Any described struct to and from a document that is keyed by name. Only for codec.cpp.
namespace culvert::handover {

using Json = nlohmann::json;

template <class T>
concept Record = boost::describe::has_describe_members<T>::value;

template <class T, class Visit>
void for_each_field(const Visit& visit) {
  boost::mp11::mp_for_each<boost::describe::describe_members<T, boost::describe::mod_public>>(visit);
}

// An array that is indexed by an enum is written by name, so that a release can add to the enum anywhere.
template <auto Field>
inline constexpr std::span<const std::string_view> kIndexNames{};
template <>
inline constexpr std::span<const std::string_view> kIndexNames<&FlowCounters::pauses> = kPauseNames;
template <>
inline constexpr std::span<const std::string_view> kIndexNames<&ListenerCounters::flows> = kDirectionNames;
template <>
inline constexpr std::span<const std::string_view> kIndexNames<&ListenerCounters::closed> = kCloseReasonNames;
template <>
inline constexpr std::span<const std::string_view> kIndexNames<&UpstreamCounters::lost> = kLossReasonNames;

template <class T>
bool is_blank(const T& value) {
  if constexpr (Record<T>) {
    bool blank = true;
    for_each_field<T>([&](auto field) { blank = blank && is_blank(value.*field.pointer); });
    return blank;
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    return std::ranges::all_of(value, [](const auto& item) { return is_blank(item); });
  } else if constexpr (requires { value.empty(); }) {
    return value.empty();
  } else if constexpr (std::is_constructible_v<bool, T>) {
    return !static_cast<bool>(value);
  } else {
    return value == T{};
  }
}

class Writer {
 public:
  explicit Writer(const RouteNumbering& number_of) : number_of_(number_of) {}

  std::string attachment;
  std::vector<int> descriptors;

  // Most of a connection is zero or empty, and leaving that out makes an upgrade several times as fast.
  template <Record T>
  Json write(const T& record) {
    static const T defaults{};
    Json fields = Json::object();
    for_each_field<T>([&]<class Field>(Field) {
      const auto& value = record.*Field::pointer;
      if constexpr (!kIndexNames<Field::pointer>.empty()) {
        for (size_t i = 0; i < value.size(); ++i) {
          if (!is_blank(value[i])) fields[Field::name][std::string(kIndexNames<Field::pointer>[i])] = write(value[i]);
        }
      } else if (!is_blank(value) || !is_blank(defaults.*Field::pointer)) {
        fields[Field::name] = write(value);
      }
    });
    return fields;
  }

  template <class T>
  Json write(const std::map<std::string, T>& map) {
    Json entries = Json::object();
    for (const auto& entry : map) entries[entry.first] = write(entry.second);
    return entries;
  }

  template <class T>
  Json write(const std::vector<T>& items) {
    return write_items(items);
  }
  template <class T, size_t N>
  Json write(const std::array<T, N>& items) {
    return write_items(items);
  }
  template <class T>
  Json write(const std::optional<T>& value) {
    return value ? write(*value) : Json();
  }
  template <std::integral T>
  Json write(T number) {
    return number;
  }
  template <class T>
  Json write(T value) requires std::is_enum_v<T> {
    return boost::describe::enum_to_string(value, "");
  }

  template <class AnyClock>
  Json write(std::chrono::time_point<AnyClock, Duration> time) {
    return write(time.time_since_epoch());
  }

  Json write(Duration duration) { return std::chrono::nanoseconds(duration).count(); }
  Json write(const IpAddress& ip) { return write(std::string(ip.bytes())); }
  Json write(const RouteRef& route) { return route ? Json(number_of_(route)) : Json(); }

  Json write(const SharedDescriptor& descriptor) { return write(*descriptor); }
  Json write(const Descriptor& descriptor) {
    if (!descriptor) return {};
    descriptors.push_back(descriptor.get());
    return descriptors.size() - 1;
  }

  // All the connections of a table name one descriptor.
  Json write(const std::shared_ptr<RelayTable>& table) {
    const auto [entry, is_new] = tables_.try_emplace(table.get());
    if (is_new && table) entry->second = write(table->file());
    return entry->second;
  }

  // The CBOR library copies a byte at a time, which is too slow for a backlog.
  Json write(const std::string& bytes) {
    if (bytes.size() <= kLongestInline) return Json::binary({bytes.begin(), bytes.end()});
    attachment += bytes;
    return Json::array({attachment.size() - bytes.size(), bytes.size()});
  }

 private:
  static constexpr size_t kLongestInline = 128;

  Json write_items(const auto& items) {
    Json array = Json::array();
    for (const auto& item : items) array.push_back(write(item));
    return array;
  }

  const RouteNumbering& number_of_;
  std::map<const RelayTable*, Json> tables_;
};

// A field that is absent keeps its default, and one that is unknown is skipped. Anything else that is amiss throws.
class Reader {
 public:
  Reader(Bytes attachment, std::vector<Descriptor> descriptors, std::span<const RouteRef> routes)
      : attachment_(attachment), unclaimed_(attachment.size()), descriptors_(std::move(descriptors)), routes_(routes) {}

  template <Record T>
  void read(const Json& json, T& record) {
    require(json.is_object(), "is not a map");
    for_each_field<T>([&]<class Field>(Field) {
      const auto found = json.find(Field::name);
      if (found == json.end()) return;
      field_ = Field::name;
      auto& value = record.*Field::pointer;
      if constexpr (kIndexNames<Field::pointer>.empty()) {
        read(*found, value);
      } else {
        require(found->is_object(), "is not a map");
        for (size_t i = 0; i < value.size(); ++i) {
          if (const auto entry = found->find(kIndexNames<Field::pointer>[i]); entry != found->end())
            read(*entry, value[i]);
        }
      }
    });
  }

  template <class T>
  void read(const Json& json, std::map<std::string, T>& map) {
    require(json.is_object(), "is not a map");
    for (const auto& entry : json.items()) read(entry.value(), map[entry.key()]);
  }

  template <class T>
  void read(const Json& json, std::vector<T>& items) {
    require(json.is_array(), "is not an array");
    for (const Json& item : json) read(item, items.emplace_back());
  }

  template <class T, size_t N>
  void read(const Json& json, std::array<T, N>& items) {
    require(json.is_array() && json.size() == N, "is not an array of the right length");
    for (size_t i = 0; i < N; ++i) read(json[i], items[i]);
  }

  template <class T>
  void read(const Json& json, std::optional<T>& value) {
    if (!json.is_null()) read(json, value.emplace());
  }

  template <std::integral T>
  void read(const Json& json, T& number) {
    require(json.is_number_integer(), "is not an integer");
    require(json.is_number_unsigned() ? std::in_range<T>(json.get<uint64_t>()) : std::in_range<T>(json.get<int64_t>()),
            "is out of range");
    number = json.get<T>();
  }

  template <class T>
  void read(const Json& json, T& value) requires std::is_enum_v<T> {
    require(json.is_string() && boost::describe::enum_from_string(json.get_ref<const std::string&>().c_str(), value),
            "has a value that this release does not know");
  }

  void read(const Json& json, bool& flag) {
    require(json.is_boolean(), "is not true or false");
    flag = json.get<bool>();
  }

  void read(const Json& json, Duration& duration) { duration = std::chrono::nanoseconds(read_as<int64_t>(json)); }

  template <class AnyClock>
  void read(const Json& json, std::chrono::time_point<AnyClock, Duration>& time) {
    time = std::chrono::time_point<AnyClock, Duration>(read_as<Duration>(json));
  }

  void read(const Json& json, IpAddress& ip) {
    const auto bytes = read_as<std::string>(json);
    require(bytes.size() == 4 || bytes.size() == 16, "is not an IP address");
    ip = IpAddress::from_bytes(bytes);
  }

  void read(const Json& json, RouteRef& route) {
    if (json.is_null()) return;
    const auto number = read_as<size_t>(json);
    require(number < routes_.size(), "names a route that was not sent");
    route = routes_[number];
  }

  void read(const Json& json, SharedDescriptor& shared) {
    Descriptor descriptor;
    read(json, descriptor);
    shared = shared_descriptor(std::move(descriptor));
  }
  void read(const Json& json, Descriptor& descriptor) {
    if (json.is_null()) return;
    const auto number = read_as<size_t>(json);
    require(number < descriptors_.size() && descriptors_[number], "names a descriptor that was not sent, or is taken");
    descriptor = std::move(descriptors_[number]);
  }

  void read(const Json& json, std::shared_ptr<RelayTable>& table) try {
    if (json.is_null()) return;
    std::shared_ptr<RelayTable>& known = tables_[read_as<size_t>(json)];
    if (!known) known = RelayTable::open(read_as<Descriptor>(json));
    table = known;
  } catch (const std::system_error& error) {
    throw Error(error.what());
  }

  void read(const Json& json, std::string& bytes) {
    if (json.is_binary()) return void(bytes.assign(json.get_binary().begin(), json.get_binary().end()));
    const auto [offset, size] = read_as<std::array<size_t, 2>>(json);
    require(size <= unclaimed_ && offset <= attachment_.size() - size, "lies outside the attachment");
    unclaimed_ -= size;
    bytes = attachment_.substr(offset, size);
  }

 private:
  template <class T>
  T read_as(const Json& json) {
    T value{};
    read(json, value);
    return value;
  }

  void require(bool holds, const char* fault) const {
    if (!holds) throw Error(std::string("bad hand-over record: `") + field_ + "` " + fault);
  }

  Bytes attachment_;
  size_t unclaimed_;
  std::vector<Descriptor> descriptors_;
  std::span<const RouteRef> routes_;
  std::map<size_t, std::shared_ptr<RelayTable>> tables_;  // by descriptor
  const char* field_ = "body";
};

}  // namespace culvert::handover
