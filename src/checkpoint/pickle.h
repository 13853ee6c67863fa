#pragma once

// Python's pickle format, as far as `torch.save` uses it for dicts of tensors. Nothing is ever
// imported or called: a pickle is read into inert nodes that say what it asked for.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace lockstep::checkpoint::pickle {

enum class Op : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kInt32 = 'J',
  kUint8 = 'K',
  kUint16 = 'M',
  kNone = 'N',
  kPersistentId = 'Q',
  kReduce = 'R',
  kString = 'X',
  kBuild = 'b',
  kGlobal = 'c',
  kGet = 'h',
  kLongGet = 'j',
  kPut = 'q',
  kLongPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProtocol = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kTrue = 0x88,
  kFalse = 0x89,
  kLong = 0x8A,
  kShortString = 0x8C,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

enum class Kind : uint8_t {
  kNone,
  kInteger,
  kString,
  kGlobal,
  kTuple,
  kDict,
  kCall,
  kPersistentId
};

/// Nodes refer to each other by index, so sharing and cycles cost nothing until they are walked.
struct Node {
  Kind kind = Kind::kNone;
  int64_t integer = 0;
  std::string_view module;  // of a global
  std::string_view text;    // a string, or a global's name
  // Tuple: its elements. Dict: key, value, key, ... Call: global, arguments. Persistent id: the id.
  std::vector<size_t> items;
};

struct Document {
  std::vector<Node> nodes;
  size_t root = 0;
};

/// An `OrderedDict` becomes a dict. The result points into `bytes`. Throws `Error`.
Document parse(std::string_view bytes);

}  // namespace lockstep::checkpoint::pickle
