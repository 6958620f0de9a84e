#include "core/tls/tls_wire.h"

#include "core/tls/openssl.h"

namespace culvert {

void TlsWire::attach(SSL* ssl) {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = tls::must(BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "culvert"));
    BIO_meth_set_read_ex(made, [](BIO* bio, char* into, size_t room, size_t* size) {
      *size = static_cast<TlsWire*>(BIO_get_data(bio))->read({into, room});
      if (*size > 0) return 1;
      BIO_set_retry_read(bio);
      return 0;
    });
    BIO_meth_set_write_ex(made, [](BIO* bio, const char* data, size_t size, size_t* written) {
      try {
        static_cast<TlsWire*>(BIO_get_data(bio))->output_->append({data, size});
      } catch (const std::bad_alloc&) {
        return 0;
      }
      *written = size;
      return 1;
    });
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) -> long { return command == BIO_CTRL_FLUSH; });
    return made;
  }();
  BIO* bio = tls::must(BIO_new(method));
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl, bio, bio);
}

void TlsWire::drop_input() {
  kept_.clear();
  input_ = {};
}

size_t TlsWire::read(MutableBytes into) {
  if (kept_.empty()) {
    const size_t size = input_.copy(into.data(), into.size());
    input_.remove_prefix(size);
    return size;
  }
  const size_t size = kept_.view().copy(into.data(), into.size());
  kept_.consume(size);
  return size;
}

}  // namespace culvert
