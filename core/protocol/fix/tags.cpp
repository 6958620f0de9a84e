#include "core/protocol/fix/tags.h"

#include <algorithm>
#include <array>

// The standard tags of FIX 4.0 to 5.0 SP2, with its extension packs.
namespace culvert::fix {
namespace {

constexpr auto kHeaderTags =
    std::to_array<Tag>({34,  43,  49,  50,  52,  56,  57,  90,  91,  97,  115, 116, 122,  128,  129, 142,
                        143, 144, 145, 212, 213, 347, 369, 370, 627, 628, 629, 630, 1128, 1129, 1156});
static_assert(std::ranges::is_sorted(kHeaderTags));

struct DataTags {
  Tag length;
  Tag data;
};

constexpr auto kDataTags = std::to_array<DataTags>({
    {93, 89},       {90, 91},       {95, 96},       {212, 213},     {348, 349},     {350, 351},     {352, 353},
    {354, 355},     {356, 357},     {358, 359},     {360, 361},     {362, 363},     {364, 365},     {445, 446},
    {618, 619},     {621, 622},     {1184, 1185},   {1277, 1278},   {1280, 1281},   {1282, 1283},   {1397, 1398},
    {1401, 1402},   {1403, 1404},   {1468, 1469},   {1525, 1527},   {1578, 1579},   {1620, 1621},   {1664, 1665},
    {1678, 1697},   {1733, 1734},   {1871, 1872},   {1874, 1875},   {2072, 2073},   {2074, 2075},   {2111, 2112},
    {2179, 2180},   {2287, 2288},   {2351, 2352},   {2372, 2371},   {2481, 2482},   {2494, 2493},   {2522, 2521},
    {2637, 2638},   {2651, 2652},   {2665, 2666},   {2715, 2716},   {2718, 2719},   {2721, 2722},   {2797, 2798},
    {2802, 2801},   {2809, 2808},   {2815, 2814},   {40004, 40005}, {40008, 40009}, {40978, 40979}, {40980, 40981},
    {40982, 40983}, {40984, 40985}, {40986, 40987}, {40988, 40989}, {41083, 41084}, {41101, 41102}, {41107, 41108},
    {41256, 41257}, {41320, 41321}, {41324, 41325}, {41458, 41459}, {41476, 41477}, {41482, 41483}, {41653, 41654},
    {41710, 41711}, {41806, 41807}, {41811, 41812}, {41873, 41874}, {41969, 41970}, {42025, 42026}, {42171, 42172},
    {42451, 42452}, {43110, 42486}, {42652, 42653}, {43109, 42684}, {42947, 42948}, {43111, 42982},
});
static_assert(std::ranges::is_sorted(kDataTags, {}, &DataTags::data));

constexpr Tag kSignature = 89;
constexpr Tag kSignatureLength = 93;

}  // namespace

Section section_of(Tag tag) {
  if (tag == kMsgType) return Section::type;
  if (tag == kSignature || tag == kSignatureLength) return Section::trailer;
  return std::ranges::binary_search(kHeaderTags, tag) ? Section::header : Section::body;
}

Tag length_tag_of(Tag data) {
  if (data < kDataTags.front().data) return 0;  // as the commonest tags are
  const auto* found = std::ranges::lower_bound(kDataTags, data, {}, &DataTags::data);
  return found != kDataTags.end() && found->data == data ? found->length : 0;
}

bool is_length_of_data(Tag tag) { return std::ranges::find(kDataTags, tag, &DataTags::length) != kDataTags.end(); }

}  // namespace culvert::fix
