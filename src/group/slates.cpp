// How a group gets its slates, and uses them.

#include "group/group_core.hpp"

namespace tailrace::detail {

void Team::offer_slate(int other) {
  if (other <= rank || slates[other] || hosts[other] != hosts[rank] || absent(other)) return;
  Buffer memory = mesh.allocate_apart(Slate::size);
  if (memory.empty()) return;
  std::memset(bytes_of(memory).data(), 0, Slate::size);
  Message message;
  start(message, GroupFrame::slate).payload = window_on(memory, 0, Slate::size, true);
  slates[other] = std::make_unique<Slate>(std::move(memory), true);
  note_slate(other);
  mesh.post(members[other], message);
}

void Team::accept_slate(int other, Buffer& memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(bytes_of(memory).data());
  if (slates[other] || memory.size() != Slate::size || !memory.writable() || address % 128 != 0)
    return;
  slates[other] = std::make_unique<Slate>(std::move(memory), false);
  note_slate(other);
}

void Team::note_slate(int other) {
  slated.push_back(other);
  // A collective that is waiting already has asked for no nudge.
  slates[other]->await(collectives_begun);
  look_again(*slates[other]);
}

inline bool Collectives::write_slate(int to, const Slate::Entry& entry,
                                     std::uint64_t serial) const {
  Slate* const slate = team_.open_slate(to);
  if (slate == nullptr || !slate->write(entry)) return false;
  if (slate->partner_awaits(serial)) team_.tell(to, GroupFrame::nudge, 0, 0);
  return true;
}

/// Later roll calls keep to the link, where they stay in order with the data.
bool Collective::write_slate(int to) const {
  if (carried_size_ > Slate::most_bytes || call_.root > Slate::most_root || !routines_.empty() ||
      measure_ != measure_of(carried_size_, call_.root)) {
    return false;
  }
  Slate::Entry entry{true,
                     static_cast<std::uint8_t>(carried_size_),
                     static_cast<std::uint8_t>(call_.root),
                     signature_,
                     number_,
                     {}};
  std::copy_n(carried_.begin(), carried_size_, entry.bytes.begin());
  return all_.write_slate(to, entry, serial_);
}

bool Collectives::try_quickly(QuickRoll& quick) {
  const auto ordinary = [&] { return in_inbox_ == 0 && team_.absentees() == 0 && !closed_; };
  const std::uint64_t serial = team_.collectives_begun;
  if (team_.slated.empty() || serial <= slates_after || !ordinary()) return false;
  Slate::Entry& mine = quick.carried;
  mine.index = static_cast<std::uint32_t>(serial);
  for (; quick.step < roll_.size(); ++quick.step) {
    const RollStep step = roll_[quick.step];
    if (step.act == RollStep::Act::send) {
      if (!write_slate(step.peer, mine, serial)) return false;
      continue;
    }
    Slate* const slate = team_.slates[step.peer].get();
    if (slate == nullptr || !team_.spin_on(*slate, step.peer, ordinary)) return false;
    Slate::Entry theirs = slate->peek();
    if (!theirs.is_roll || theirs.index != mine.index || theirs.mark != mine.mark ||
        theirs.size != mine.size || theirs.root != mine.root) {
      return false;
    }
    slate->pass();
    if (mine.size == 0) continue;
    if (step.act == RollStep::Act::add_higher) {
      quick.kernel(nullptr, mine.bytes.data(), theirs.bytes.data(), mine.size);
      continue;
    }
    if (step.act == RollStep::Act::add_lower) {
      quick.kernel(nullptr, theirs.bytes.data(), mine.bytes.data(), mine.size);
    }
    mine.bytes = theirs.bytes;
  }
  ++team_.collectives_begun;
  return true;
}

void GroupCore::read_slate(int from) {
  // A faulty partner could keep it full.
  for (int left = 2; left > 0 && team.slates[from] && team.slates[from]->has_entry(); --left) {
    const Slate::Entry entry = team.slates[from]->peek();
    // What was sent before it is still on the link, and brings this call back.
    if (!entry.is_roll && !mailbox.is_next(from, entry.mark)) return;
    team.slates[from]->pass();
    Part part{{.index = entry.index, .kind = static_cast<std::uint16_t>(GroupFrame::eager)}};
    Slate::copy(SmallBlock::Cache::take()->fill(part.payload, entry.size, true), entry.bytes.data(),
                entry.size);
    team.mesh.stir();
    if (entry.is_roll) {
      part.header.frame = measure_of(entry.size, entry.root);
      part.header.kind = static_cast<std::uint16_t>((entry.mark & ~frame_bits) |
                                                    static_cast<unsigned>(GroupFrame::roll));
      collectives.arrive(from, part);
    } else {
      mailbox.arrive(from, part);
    }
  }
}

void GroupCore::run(MeshLock& /*lock*/) {
  for (const int other : team.slated) read_slate(other);
}

}  // namespace tailrace::detail
