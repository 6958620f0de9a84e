#pragma once

#include "core/base/buffer.h"

struct ssl_st;

namespace culvert {

// What OpenSSL has in place of a socket: it reads the caller's bytes where they lie, and writes to the caller's buffer.
class TlsWire {
 public:
  void attach(ssl_st* ssl);

  // Lends both for the calls into OpenSSL that `work` makes, and then keeps the input that is left.
  template <class Work>
  void lend(Bytes input, Buffer& output, Work work) {
    input_ = input;
    output_ = &output;
    work();
    kept_.append(std::exchange(input_, {}));
  }

  bool has_input() const { return !input_.empty() || !kept_.empty(); }
  void drop_input();

 private:
  size_t read(MutableBytes into);

  Buffer kept_;  // comes before input_
  Bytes input_;
  Buffer* output_ = nullptr;
};

}  // namespace culvert
