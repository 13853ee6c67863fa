#include "io/decode.h"

#ifdef LOCKSTEP_WITH_RAPIDJSON
#include <rapidjson/encodedstream.h>
#include <rapidjson/stringbuffer.h>
#endif

namespace lockstep::io {

std::string decode_text(std::string bytes) {
#ifdef LOCKSTEP_WITH_RAPIDJSON
  using namespace rapidjson;
  MemoryStream memory(bytes.data(), bytes.size());
  AutoUTFInputStream<unsigned, MemoryStream> in(memory);
  if (in.GetType() != kUTF8) {
    StringBuffer text;
    while (in.Peek() != 0 || in.Tell() < bytes.size()) {
      if (!Transcoder<AutoUTF<unsigned>, UTF8<>>::Transcode(in, text)) text.Put('\xFF');
    }
    bytes.assign(text.GetString(), text.GetSize());
  }
#endif
  size_t start = 0;  // converting a file that has a mark may add a second
  while (bytes.compare(start, 3, "\uFEFF") == 0) start += 3;
  bytes.erase(0, start);
  return bytes;
}

}  // namespace lockstep::io
