#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

namespace bulkhead::test {

inline std::string http_reply(const std::string& body, int status = 200) {
  return "HTTP/1.1 " + std::to_string(status) +
         " \r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
}

/// Answers /metrics on loopback with these bytes in turn, and then with the last for ever. With no
/// replies it holds its port and refuses connections.
class CannedServer {
 public:
  explicit CannedServer(std::vector<std::string> replies) : replies_(std::move(replies)) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_, generic, size) != 0 || getsockname(socket_, generic, &size) != 0 ||
        (!replies_.empty() && listen(socket_, 8) != 0)) {
      throw std::system_error(errno, std::generic_category(), "cannot listen");
    }
    address_ = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::thread([this] { serve(); });
  }
  CannedServer(const CannedServer&) = delete;
  CannedServer& operator=(const CannedServer&) = delete;
  ~CannedServer() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  void serve() const {
    for (std::size_t turn = 0;;) {
      const int client = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC);
      if (client < 0) {
        return;
      }
      std::string request;
      for (char byte = 0; !request.ends_with("\r\n\r\n") && read(client, &byte, 1) == 1;) {
        request += byte;
      }
      const std::string reply = request.starts_with("GET /metrics ")
                                    ? replies_[std::min(turn++, replies_.size() - 1)]
                                    : http_reply("", 404);
      send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
      for (char byte = 0; reply.empty() && read(client, &byte, 1) == 1;) {
        // An empty reply is silence, until the client gives up.
      }
      close(client);
    }
  }

  std::vector<std::string> replies_;
  int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::string address_;
  std::thread thread_;
};

}  // namespace bulkhead::test
