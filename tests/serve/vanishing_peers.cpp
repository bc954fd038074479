// Preloaded into the server. Every second time that it asks for a client's address, the client
// seems to have just reset its connection. A real reset rarely lands between two such calls.

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" int getpeername(int socket, sockaddr* address, socklen_t* bytes) noexcept {
  static std::atomic<unsigned> calls{0};
  if (++calls % 2 != 0)
    return static_cast<int>(syscall(SYS_getpeername, socket, address, bytes));
  errno = ENOTCONN;
  return -1;
}
