// Preloaded into the server, whose first calls of `accept` then fail. A real lack of file
// descriptors would also stop the sanitizers, which need some of their own.

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" int accept(int socket, sockaddr* address, socklen_t* bytes) {
  constexpr std::array failures{EMFILE, ENFILE, ENOBUFS, ENOMEM, EPERM};
  static std::size_t failed = 0;
  if (failed == failures.size())
    return static_cast<int>(syscall(SYS_accept4, socket, address, bytes, 0));
  errno = failures[failed++];
  return -1;
}
