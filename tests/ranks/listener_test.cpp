#include "ranks/listener.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "support/text_assertions.h"

namespace lockstep::ranks {
namespace {

TEST(Listener, TakesOneAddressAndRefusesAPortInUse) {
  for (const char* host : {"127.0.0.1", "localhost"}) {
    const Listener listener = listen_on(host, 0, /*one_host=*/false);
    sockaddr_in address{};
    socklen_t size = sizeof address;
    ASSERT_EQ(::getsockname(listener.socket, reinterpret_cast<sockaddr*>(&address), &size), 0);
    EXPECT_EQ(address.sin_family, AF_INET);
    EXPECT_EQ(ntohl(address.sin_addr.s_addr), INADDR_LOOPBACK);
    EXPECT_EQ(listener.why_everywhere, "");
    EXPECT_TRUE(testing::fails_with("could not listen on MASTER_PORT",
                                    [&] { listen_on(host, ntohs(address.sin_port), true); }));
    ::close(listener.socket);
  }
}

TEST(Listener, ListensEverywhereBehindNat) {
  const Listener listener = listen_on("192.0.2.77", 0, /*one_host=*/false);
  EXPECT_EQ(listener.why_everywhere, "is not an address of this host");
  EXPECT_EQ(::close(listener.socket), 0);
}

TEST(Listener, KeepsToANameOnlyIfOtherHostsMustMeanTheSameAddress) {
  EXPECT_EQ(why_not_only("node1", {"192.0.2.1"}, false), "");
  EXPECT_EQ(why_not_only("node1", {"127.0.1.1"}, true), "");
  EXPECT_EQ(why_not_only("node1", {"127.0.1.1"}, false), "is a loopback address here");
  EXPECT_EQ(why_not_only("node1", {"192.0.2.1", "2001:db8::1"}, false), "has several addresses");
  EXPECT_EQ(why_not_only("node1", {}, true), "does not resolve here");
}

}  // namespace
}  // namespace lockstep::ranks
