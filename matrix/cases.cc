#include "matrix/cases.h"

#include <yaml-cpp/yaml.h>

#include <fstream>
#include <sstream>

namespace opforge::matrix {
namespace {

DType read_dtype(const YAML::Node& node, const Catalogue& catalogue) {
  for (const DTypeInfo* info : catalogue.dtypes) {
    if (node.Scalar() == info->name) return DType(info);
  }
  throw std::runtime_error("the cases name an unknown dtype: " + node.Scalar());
}

Ints read_ints(const YAML::Node& node) {
  Ints values;
  for (const YAML::Node& item : node) values.push_back(item.as<int64_t>());
  return values;
}

Attr read_attr(const YAML::Node& node, const AttrSpec& spec, const Catalogue& catalogue) {
  if (node.IsNull()) return {};
  if (node["bool"]) return Scalar(node["bool"].as<bool>());
  if (node["int"]) return Scalar(node["int"].as<int64_t>());
  if (node["uint"]) return Scalar(node["uint"].as<uint64_t>());
  if (node["float"]) return Scalar(std::strtod(node["float"].Scalar().c_str(), nullptr));
  if (node["ints"]) return read_ints(node["ints"]);
  if (node["floats"]) return node["floats"].as<Floats>();
  if (node["dtype"]) return read_dtype(node["dtype"], catalogue);
  if (node["word"]) return *std::find(spec.words.begin(), spec.words.end(), node["word"].Scalar());
  Pairs pairs;
  for (const YAML::Node& pair : node["pairs"]) {
    pairs.push_back({pair[0].as<int64_t>(), pair[1].as<int64_t>()});
  }
  return pairs;
}

Case read_case(const YAML::Node& node, const Op& op, const char* blob, const Catalogue& catalogue) {
  Case result;
  result.name = node["name"].Scalar();
  result.layouts = node["layouts"].as<std::vector<std::string>>();
  result.raises = node["raises"].as<std::string>("");
  result.message = node["message"].as<std::string>("");
  for (const YAML::Node& list : node["inputs"]) {
    auto& inputs = result.inputs.emplace_back();
    for (const YAML::Node& t : list) {
      inputs.push_back({read_dtype(t["dtype"], catalogue), read_ints(t["shape"]),
                        read_ints(t["distinct"] ? t["distinct"] : t["shape"]),
                        blob + t["at"].as<size_t>()});
    }
  }
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    result.attrs.push_back(read_attr(node["attrs"][i], op.attrs[i], catalogue));
  }
  for (const YAML::Node& list : node["outputs"]) {
    std::vector<OutputData> outputs;
    for (const YAML::Node& t : list) {
      outputs.push_back({read_dtype(t["dtype"], catalogue), read_ints(t["shape"]),
                         blob + t["low"].as<size_t>(), blob + t["high"].as<size_t>()});
    }
    result.outputs.push_back(list.IsNull() ? std::nullopt : std::optional(outputs));
  }
  return result;
}

}  // namespace

const std::vector<Case>& cases_of(const Source& source, const Op& op, const std::string& dtype) {
  static std::string loaded;
  static std::string blob;
  static std::vector<Case> cases;
  const std::string stem = source.cases_directory + "/" + op.name + "/" + dtype;
  if (stem == loaded) return cases;
  loaded.clear();
  cases.clear();
  std::ifstream file(stem + ".bin", std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + stem + ".bin");
  blob = (std::ostringstream() << file.rdbuf()).str();
  for (const YAML::Node& node : YAML::LoadFile(stem + ".yaml")) {
    cases.push_back(read_case(node, op, blob.data(), source.catalogue));
  }
  loaded = stem;
  return cases;
}

}  // namespace opforge::matrix
