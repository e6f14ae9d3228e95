#include <tailrace/pmr.hpp>

#include "typed/fixture.hpp"

namespace tailrace::test {
namespace {

TEST_P(TypedLink, AVectorBecomesAMessageAsItIsAndCanBeFilledAgain) {
  PoolResource pool(node);
  std::pmr::vector<int> numbers(&pool);
  for (const int count : {5000, 0, 3, 100}) {
    for (int i = 0; i < count; ++i) numbers.push_back(i);
    const void* const before = numbers.data();
    Message message = to_message({}, std::move(numbers));
    EXPECT_EQ(message[0].payload.view().data(), before);
    EXPECT_EQ(numbers.capacity(), 0U);
    const Message got = pass(std::move(message));
    ASSERT_EQ(std::ssize(read<int[]>(got)), count);
    EXPECT_TRUE(count == 0 || read<int[]>(got).back() == count - 1);
  }
  EXPECT_EQ(bytes_copied(), 0U);
  EXPECT_TRUE(eventually([&] { return node.stats().bytes_allocated == 0; }));
}

TEST_P(TypedLink, StringsOfAnyLengthOutliveTheirResource) {
  for (const std::size_t length : {0, 5, 15, 16, 96, 97, 5000}) {
    Message message;
    {
      PoolResource pool(node);
      message = to_message({}, std::pmr::string(length, 'x', &pool));
    }
    const Message got = pass(std::move(message));
    const std::span<const char> text = read<char[]>(got);
    EXPECT_EQ(std::string(text.begin(), text.end()), std::string(length, 'x'));
  }
  EXPECT_EQ(bytes_copied(), 0U);
}

TEST_F(TypedNode, AVectorsUnusedCapacityGoesBack) {
  PoolResource pool(node);
  std::pmr::vector<double> values(&pool);
  for (int round = 0; round < 3; ++round) {
    values.reserve(mib / sizeof(double));
    values.resize(80);
    EXPECT_EQ(allocated(), mib);
    const Message message = to_message({}, std::move(values));
    EXPECT_EQ(allocated(), 640U);
  }
}

TEST_F(TypedNode, AContainerOfAnotherResourceIsRefusedAndKept) {
  PoolResource pool(node);
  std::pmr::monotonic_buffer_resource above(&pool);
  for (auto* resource :
       {std::pmr::get_default_resource(), static_cast<std::pmr::memory_resource*>(&above)}) {
    std::pmr::vector<int> numbers(100, 7, resource);
    EXPECT_ERROR(to_message({}, std::move(numbers)), "construct it with a tailrace::PoolResource");
    EXPECT_EQ(numbers.at(99), 7);
  }
  EXPECT_ERROR(to_message({}, std::pmr::string("short")), "not in a pool");
  EXPECT_ERROR(static_cast<void>(pool.allocate(256, 128)), "aligns to 64 bytes");
}

TEST_F(TypedNode, AResourceWaitsForAFullPoolAndThenGivesItsReason) {
  Buffer most = node.allocate(mib - kib).value();
  PoolResource hasty(node, 1ms);
  std::pmr::vector<char> kept(200, 'k', &hasty);
  EXPECT_ERROR(kept.reserve(2 * kib), "in the pool of 'small'");
  EXPECT_ERROR(kept.reserve(2 * mib), "cannot fit");
  EXPECT_EQ(kept.at(199), 'k');

  const Thread patient([&] {
    PoolResource pool(node);
    EXPECT_EQ(std::pmr::vector<char>(2 * kib, 'p', &pool).back(), 'p');
  });
  EXPECT_TRUE(patient.falls_asleep());
  most = {};
}

TEST_F(TypedNode, AVectorDoesNotWaitForItsOwnMemory) {
  PoolResource pool(node);
  std::pmr::vector<char> bytes(400 * kib, 'x', &pool);
  EXPECT_ERROR(bytes.push_back('y'), "this resource itself holds");
}

TEST_F(TypedNode, AResourceOutlivesItsNode) {
  PoolResource pool(node);
  std::pmr::vector<int> numbers(1000, 7, &pool);
  node = make_node();
  EXPECT_ERROR(numbers.reserve(2000), "closed");
  const Message message = to_message({}, std::move(numbers));
  EXPECT_EQ(read<int[]>(message)[999], 7);
}

}  // namespace
}  // namespace tailrace::test
