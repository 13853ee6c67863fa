#include "checkpoint/pickle.h"

#include <map>
#include <string>
#include <utility>

#include "io/bytes.h"
#include "lockstep/error.h"

namespace lockstep::checkpoint::pickle {
namespace {

// A tensor takes about 35, so this is ample for the most tensors that a checkpoint may hold.
constexpr size_t kMaxInstructions = 2'000'000;

[[noreturn]] void corrupt() {
  throw Error("its pickle is corrupt");
}

class Machine {
 public:
  explicit Machine(std::string_view bytes) : in_(bytes) {}

  Document run() {
    for (size_t executed = 0; executed < kMaxInstructions; ++executed) {
      const auto op = static_cast<Op>(in_.read<uint8_t>());
      if (op == Op::kStop) {
        const size_t root = pop();
        return {std::move(nodes_), root};
      }
      execute(op);
    }
    throw Error("its pickle passes the limit of " + std::to_string(kMaxInstructions) +
                " instructions");
  }

 private:
  void execute(Op op) {
    switch (op) {
      case Op::kProtocol:
        in_.take(1);
        break;
      case Op::kFrame:
        in_.take(8);
        break;
      case Op::kMark:
        marks_.push_back(stack_.size());
        break;
      case Op::kNone:
        push(Kind::kNone);
        break;
      case Op::kFalse:
        push(Kind::kInteger).integer = 0;
        break;
      case Op::kTrue:
        push(Kind::kInteger).integer = 1;
        break;
      case Op::kUint8:
        push(Kind::kInteger).integer = in_.read<uint8_t>();
        break;
      case Op::kUint16:
        push(Kind::kInteger).integer = in_.read<uint16_t>();
        break;
      case Op::kInt32:
        push(Kind::kInteger).integer = in_.read<int32_t>();
        break;
      case Op::kLong:
        push(Kind::kInteger).integer = read_long();
        break;
      case Op::kString:
        push(Kind::kString).text = in_.take(in_.read<uint32_t>());
        break;
      case Op::kShortString:
        push(Kind::kString).text = in_.take(in_.read<uint8_t>());
        break;
      case Op::kEmptyDict:
        push(Kind::kDict);
        break;
      case Op::kEmptyTuple:
        push(Kind::kTuple);
        break;
      case Op::kTuple1:
        push(Kind::kTuple, pop_last(1));
        break;
      case Op::kTuple2:
        push(Kind::kTuple, pop_last(2));
        break;
      case Op::kTuple3:
        push(Kind::kTuple, pop_last(3));
        break;
      case Op::kTuple:
        push(Kind::kTuple, pop_to_mark());
        break;
      case Op::kPersistentId:
        push(Kind::kPersistentId, pop_last(1));
        break;
      case Op::kSetItem:
        set_items(pop_last(2));
        break;
      case Op::kSetItems:
        set_items(pop_to_mark());
        break;
      case Op::kPut:
        memo_[in_.read<uint8_t>()] = top();
        break;
      case Op::kLongPut:
        memo_[in_.read<uint32_t>()] = top();
        break;
      case Op::kMemoize:
        memo_[memo_.size()] = top();
        break;
      case Op::kGet:
        recall(in_.read<uint8_t>());
        break;
      case Op::kLongGet:
        recall(in_.read<uint32_t>());
        break;
      case Op::kGlobal:
        read_global();
        break;
      case Op::kStackGlobal:
        join_global(pop_last(2));
        break;
      case Op::kReduce:
        reduce(pop_last(2));
        break;
      case Op::kBuild:
        drop_attributes();
        break;
      default:
        throw Error("it holds something other than dicts of tensors (pickle opcode " +
                    std::to_string(static_cast<int>(op)) + ")");
    }
  }

  Node& push(Kind kind, std::vector<size_t> items = {}) {
    stack_.push_back(nodes_.size());
    Node& node = nodes_.emplace_back();
    node.kind = kind;
    node.items = std::move(items);
    return node;
  }

  size_t top() const {
    if (stack_.empty()) {
      corrupt();
    }
    return stack_.back();
  }

  size_t pop() { return pop_last(1)[0]; }

  std::vector<size_t> pop_last(size_t count) {
    if (count > stack_.size() - (marks_.empty() ? 0 : marks_.back())) {
      corrupt();
    }
    std::vector<size_t> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<size_t> pop_to_mark() {
    if (marks_.empty()) {
      corrupt();
    }
    std::vector<size_t> items = pop_last(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  int64_t read_long() {
    const std::string_view bytes = in_.take(in_.read<uint8_t>());
    if (bytes.size() > sizeof(int64_t)) {
      throw Error("it holds an integer of more than 64 bits");
    }
    const bool negative = !bytes.empty() && static_cast<uint8_t>(bytes.back()) >= 0x80;
    int64_t value = negative ? -1 : 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  Node& top_dict() {
    Node& node = nodes_[top()];
    if (node.kind != Kind::kDict) {
      throw Error("it holds an object that is neither a dict nor a tensor");
    }
    return node;
  }

  void set_items(const std::vector<size_t>& items) {
    if (items.size() % 2 != 0) {
      corrupt();
    }
    Node& dict = top_dict();
    dict.items.insert(dict.items.end(), items.begin(), items.end());
  }

  /// A `state_dict` carries the attribute `_metadata`, which says nothing about its tensors.
  void drop_attributes() {
    pop();
    top_dict();
  }

  void recall(size_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) {
      corrupt();
    }
    stack_.push_back(found->second);
  }

  void read_global() {
    Node& global = push(Kind::kGlobal);
    global.module = in_.take_line();
    global.text = in_.take_line();
  }

  void join_global(const std::vector<size_t>& module_and_name) {
    Node& global = push(Kind::kGlobal);
    global.module = nodes_[module_and_name[0]].text;
    global.text = nodes_[module_and_name[1]].text;
  }

  void reduce(const std::vector<size_t>& function_and_arguments) {
    const Node& function = nodes_[function_and_arguments[0]];
    const Node& arguments = nodes_[function_and_arguments[1]];
    if (function.kind != Kind::kGlobal || arguments.kind != Kind::kTuple) {
      corrupt();
    }
    if (function.module == "collections" && function.text == "OrderedDict" &&
        arguments.items.empty()) {
      push(Kind::kDict);
    } else {
      push(Kind::kCall, function_and_arguments);
    }
  }

  io::ByteReader in_;
  std::vector<Node> nodes_;
  std::vector<size_t> stack_;
  std::vector<size_t> marks_;  // stack heights; nothing is popped from under the last
  std::map<size_t, size_t> memo_;
};

}  // namespace

Document parse(std::string_view bytes) {
  return Machine(bytes).run();
}

}  // namespace lockstep::checkpoint::pickle
