#include "group/team.hpp"

#include <fmt/core.h>

#include "os/text.hpp"

namespace tailrace::detail {

Tenure::~Tenure() {
  if (!Engine::on_any_thread()) {
    MeshLock lock(*mesh);
    mesh->wait(lock, Mesh::linger_limit, [&] { return mesh->all_gone(); });
  }
  mesh->close();
}

Team::Team(std::shared_ptr<const Tenure> stay, std::uint64_t context, std::vector<int> given)
    : tenure(std::move(stay)),
      mesh(*tenure->mesh),
      id(context),
      members(std::move(given)),
      slates(members.size()),
      ranks_(mesh.size(), -1),
      fates_(members.size()) {
  std::unordered_map<std::uint64_t, int> numbers;
  for (int other = 0; other < size(); ++other) {
    ranks_[members[other]] = other;
    const int next = static_cast<int>(numbers.size());
    hosts.push_back(numbers.emplace(mesh.host_of(members[other]), next).first->second);
  }
  rank = ranks_[mesh.rank()];
}

void Team::refuse(int other, const char* role) const {
  throw Error(
      fmt::format("{} cannot be a {}: this group's ranks are 0 to {}", other, role, size() - 1));
}

void Team::tell(int to, GroupFrame kind, std::uint32_t index, std::uint64_t frame,
                std::string_view text) const {
  Message message;
  Buffer& payload = start(message, kind, index, frame).payload;
  if (text.size() > inline_limit) {
    payload = std::move(*mesh.node()->allocate(text.size(), Deadline::immediate()));
  }
  if (payload.empty()) {
    fill_small(payload, std::as_bytes(std::span(text.substr(0, inline_limit))));
  } else {
    copy_bytes(bytes_of(payload).data(), std::as_bytes(std::span(text)));
  }
  mesh.post(members[to], message);
}

std::string Team::text_of(const Part& part) {
  const auto bytes = bytes_of(part.payload);
  return text::printable({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void Team::note_absence(int other, std::string how) {
  absentees_ += fates_[other].empty() ? 1 : 0;
  fates_[other] = std::move(how);
}

Result<> Team::absence(int other, const std::string& how) const {
  const std::string also =
      members[other] == other ? "" : fmt::format(" (rank {} of the job)", members[other]);
  return {Status::peer_lost, fmt::format("rank {}{} {}", other, also, how)};
}

Result<> copy_of(const Result<>& failure) {
  if (failure.reason() == to_string(failure.status())) return failure.status();
  return {failure.status(), bare_reason(failure)};
}

}  // namespace tailrace::detail
