/*
 * Loans and leases, as src/link/local/ does them, along a chain:
 *
 *   node 0, the owner --link 0--> node 1 --link 1--> node 2 --link 2--> node 3, the reader
 *
 * Two buffers go round for ever, and an application may keep either for good. At any step, up to
 * FAULTS times in all, a node may die or close one of its links. Every order of steps is searched
 * for two things:
 *
 *   no_reuse_under_a_reader   The owner takes a buffer back only when no living node can reach it.
 *   pins_only_what_is_kept    Once the library has nothing left to do, the owner has every buffer
 *                             back but those that an application still keeps.
 *
 * -DNO_LEASE (a hang-up frees a link's loans) breaks the first, and -DNO_NARROWING the second.
 * Left out: sharing, fan-out, cycles, a second segment, and running out of descriptors.
 *
 * A set of buffers, or of one link's leases, is a bit mask.
 */

#define NODES 4
#define LINKS 3
#ifndef FAULTS
#define FAULTS 2  /* Enough for both forwarders to die, in a search of seconds. */
#endif

/* A link's first lease covers everything. A narrower one is named for its maker and its buffers. */
#define WHOLE 0
#define NARROWED(n, buffers) (((n) - 2) * 3 + (buffers))
#define NO_ID 7
#define COVER(id) ((id) == WHOLE -> 3 : ((id) + 2) % 3 + 1)
#define BIT(id) (1 << (id))

mtype = { grant, renewal, retire };

typedef Node {
  bool dead;
  byte handles;       /* The application's. */
  byte borrowed;      /* Taken, and not yet given back. */
  bool has_grant;
  bool retired;
  byte narrowed_to;
  byte lease[2] = NO_ID;  /* The leases of links 0 and 1 that its grant is under. */
}

typedef Link {
  bool sender_closed;
  bool receiver_closed;
  byte untaken;       /* The ring of slots and the ring of returns, which outlive the sender. */
  byte returns;

  /* The sender's own books. */
  byte loans;
  bool granted;
  bool changed;       /* The grant has changed since the receiver was last told. */
  byte claims = 1;    /* The leases whose other end it watches. */
  byte unread[NO_ID]; /* The claims queued on each lease. */
}

Node node[NODES];
Link link[LINKS];
/* A descriptor in a packet is open until the packet is read, or its receiver closes. */
chan socket[LINKS] = [2] of { mtype, byte, byte };

/* Left in a ring by a sender that closed, and then by its receiver. Nobody returns these, so they
 * stay out until that link's lease ends. */
byte stranded;
byte faults;

hidden byte i, freed, no_reuse_under_a_reader, pins_only_what_is_kept;
hidden byte kind, first, second;

#define REACHABLE(n) (node[n].handles | (link[n - 1].receiver_closed -> 0 : link[n - 1].untaken))
#define KEPT (node[1].handles | node[2].handles | node[3].handles)
#define LENT_ON(n) (n < LINKS -> link[n % LINKS].loans : 0)

/* What the kernel knows: whether any descriptor of a lease's far end is still open. */
#define BORROWER_HOLDS(l, id) (id == WHOLE && (!link[l].receiver_closed || node[l + 1].has_grant))
#define PASSED_ON(l, id) \
  (l == 0 && (node[2].lease[0] == id || node[3].lease[0] == id || \
              socket[1] ?? [_, id, _] || socket[2] ?? [_, id, _]) || \
   l == 1 && (node[3].lease[1] == id || socket[2] ?? [_, _, id]))
#define AT_END_OF_FILE(l, id) (!BORROWER_HOLDS(l, id) && !PASSED_ON(l, id) && !link[l].unread[id])

inline close_freed_loans(l) {
  link[l].loans = link[l].loans & ~freed;
  if
  :: l == 0 ->
     no_reuse_under_a_reader = !(freed & (REACHABLE(1) | REACHABLE(2) | REACHABLE(3)));
     assert(no_reuse_under_a_reader);
     stranded = stranded & ~freed
  :: else
  fi
}

inline close_sender(l) {
  link[l].sender_closed = true;
  link[l].granted = false;
  link[l].changed = false
}

inline forget_lender(l) {
  link[l].loans = 0;
  link[l].returns = 0;
  link[l].claims = 0;
  i = 0;
  do
  :: i < NO_ID -> link[l].unread[i] = 0; i++
  :: else -> break
  od;
  skip
}

/* ~LocalIn and Borrower::end */
inline close_receiver(l) {
  link[l].receiver_closed = true;
  node[l + 1].retired = node[l + 1].has_grant;
  do
  :: len(socket[l]) > 0 -> socket[l] ? _, _, _
  :: else -> break
  od;
  if
  :: link[l].sender_closed ->
     stranded = stranded | (node[l + 1].dead -> 0 : link[l].untaken & link[l].loans);
     link[l].untaken = 0
  :: else
  fi
}

inline drop_grant(n) {
  node[n].has_grant = false;
  node[n].retired = false;
  node[n].narrowed_to = 0;
  node[n].lease[0] = NO_ID;
  node[n].lease[1] = NO_ID
}

inline note_change(n) {
  if
  :: n < LINKS -> link[n % LINKS].changed = link[n % LINKS].granted
  :: else
  fi
}

inline die(n) {
  node[n].dead = true;
  node[n].handles = 0;
  node[n].borrowed = 0;
  close_receiver(n - 1);
  drop_grant(n);
  if
  :: n < LINKS -> close_sender(n % LINKS); forget_lender(n % LINKS)
  :: else
  fi
}

/* Borrower::apply */
inline read_packet(l) {
  socket[l] ? kind, first, second;
  if
  :: kind == retire -> node[l + 1].retired = true
  :: else ->
     node[l + 1].has_grant = true;
     node[l + 1].lease[0] = (l == 0 -> WHOLE : first);
     node[l + 1].lease[1] = (l == 1 -> WHOLE : second);
     note_change(l + 1)
  fi
}

/* The claim goes up the lease that it replaces. With no lender left, the lease simply goes. */
inline claim(k, l) {
  if
  :: node[k].lease[l] != NO_ID && link[l].claims ->
     i = node[k].lease[l];
     node[k].lease[l] = NARROWED(k, node[k].borrowed);
     link[l].unread[i] = link[l].unread[i] | BIT(node[k].lease[l])
  :: else -> node[k].lease[l] = NO_ID
  fi
}

/* Borrower::narrow. The lease of the node's own link stays as it is. */
inline narrow(n) {
  node[n].narrowed_to = node[n].borrowed;
  claim(n, 0);
  if
  :: n == 3 -> claim(n, 1)
  :: else
  fi;
  note_change(n)
}

/* Claims::cover */
#define COVERED_BY(l, id) (link[l].claims & BIT(id) -> COVER(id) : 0)
#ifdef NO_LEASE
#define COVERED(l) 0
#else
#define COVERED(l) (COVERED_BY(l, 0) | COVERED_BY(l, 1) | COVERED_BY(l, 2) | COVERED_BY(l, 3) | \
                    COVERED_BY(l, 4) | COVERED_BY(l, 5) | COVERED_BY(l, 6))
#endif

#ifdef NO_NARROWING
#define NARROWS false
#else
#define NARROWS true
#endif

/* Claims::read, for one lease. */
#define CLAIM_STEPS(l, id) \
  :: d_step { link[l].claims & BIT(id) && link[l].unread[id] -> \
       link[l].claims = link[l].claims | link[l].unread[id]; link[l].unread[id] = 0 } \
  :: d_step { link[l].claims & BIT(id) && AT_END_OF_FILE(l, id) -> \
       link[l].claims = link[l].claims & ~BIT(id) }

#define SENDER_STEPS(l) \
  /* Lender::collect */ \
  :: d_step { link[l].returns -> \
       freed = link[l].returns; close_freed_loans(l); link[l].returns = 0 } \
  /* Grants::pass_changes_on, which tries again if the socket is full. */ \
  :: d_step { link[l].changed && !link[l].receiver_closed && len(socket[l]) < 2 -> \
       socket[l] ! (node[l].has_grant -> renewal : retire), node[l].lease[0], node[l].lease[1]; \
       link[l].changed = false; link[l].granted = node[l].has_grant } \
  /* LocalOut::recover: after a hang-up, what was not taken is the sender's again. */ \
  :: d_step { link[l].receiver_closed && !link[l].sender_closed -> \
       node[l].handles = node[l].handles | (l == 0 -> 0 : link[l].untaken); \
       freed = link[l].untaken; close_freed_loans(l); link[l].untaken = 0; close_sender(l) } \
  /* Lender::settle */ \
  :: d_step { link[l].sender_closed && link[l].loans & ~COVERED(l) -> \
       freed = link[l].loans & ~COVERED(l); close_freed_loans(l) } \
  :: d_step { link[l].sender_closed && !link[l].loans && link[l].claims -> forget_lender(l) }

/* LocalIn::take: no loan is taken without its leases. */
#define CAN_TAKE(n) (node[n].has_grant && !link[n - 1].receiver_closed)
#define TAKE(n, b) node[n].borrowed = node[n].borrowed | b; node[n].handles = node[n].handles | b

/* Borrower::take_back */
#define GIVE_BACK(n, b) \
  :: d_step { node[n].borrowed & b & ~node[n].handles & ~LENT_ON(n) -> \
       node[n].borrowed = node[n].borrowed & ~b; \
       link[n - 1].returns = link[n - 1].returns | (link[n - 1].loans & b) }

#define RECEIVER_STEPS(n) \
  GIVE_BACK(n, 1) GIVE_BACK(n, 2) \
  :: d_step { link[n - 1].untaken && CAN_TAKE(n) -> link[n - 1].untaken = 0; TAKE(n, 1) } \
  :: d_step { len(socket[n - 1]) > 0 -> read_packet(n - 1) } \
  /* ReceiveEnd::settle: a link that has hung up is dropped once it is drained. */ \
  :: d_step { link[n - 1].sender_closed && !link[n - 1].receiver_closed && !link[n - 1].untaken -> \
       close_receiver(n - 1) } \
  /* Borrower::tidy */ \
  :: d_step { node[n].retired && !node[n].borrowed -> drop_grant(n); note_change(n) } \
  :: d_step { NARROWS && n > 1 && node[n].retired && node[n].borrowed && \
              node[n].borrowed != node[n].narrowed_to -> narrow(n) }

/* What the library does by itself, sooner or later. */
active proctype library() {
  do
  SENDER_STEPS(0) SENDER_STEPS(1) SENDER_STEPS(2)
  RECEIVER_STEPS(1) RECEIVER_STEPS(2) RECEIVER_STEPS(3)
  CLAIM_STEPS(0, 0) CLAIM_STEPS(0, 1) CLAIM_STEPS(0, 2) CLAIM_STEPS(0, 3)
  CLAIM_STEPS(0, 4) CLAIM_STEPS(0, 5) CLAIM_STEPS(0, 6)
  CLAIM_STEPS(1, 0) CLAIM_STEPS(1, 4) CLAIM_STEPS(1, 5) CLAIM_STEPS(1, 6)
  CLAIM_STEPS(2, 0)
  :: atomic { else ->
       pins_only_what_is_kept = !(link[0].loans & ~KEPT & ~(KEPT -> stranded : 0));
       assert(pins_only_what_is_kept) }
  od
}

/* The owner may write to, and lend again, any buffer that is not out. */
#define MAY_LEND(n) (link[n].sender_closed -> 0 : (n == 0 -> 3 : node[n].handles) & ~link[n].loans)

#define MAY_FAIL (faults < FAULTS)

/* The buffers are alike, so only the first need wait in a ring. The second is taken at once. */
#define SENDER_CHOICES(n) \
  :: d_step { MAY_LEND(n) & 1 && link[n].granted -> \
       link[n].loans = link[n].loans | 1; node[n].handles = node[n].handles & ~1; \
       link[n].untaken = 1 } \
  :: d_step { MAY_LEND(n) & 2 && link[n].granted && CAN_TAKE(n + 1) -> \
       link[n].loans = link[n].loans | 2; node[n].handles = node[n].handles & ~2; \
       TAKE(n + 1, 2) } \
  /* Grants::ensure */ \
  :: d_step { MAY_LEND(n) && !link[n].granted && !link[n].receiver_closed -> \
       socket[n] ! grant, node[n].lease[0], node[n].lease[1]; link[n].granted = true } \
  :: d_step { MAY_FAIL && !link[n].sender_closed && !link[n].receiver_closed -> \
       faults++; close_sender(n) }

#define RECEIVER_CHOICES(n) \
  :: d_step { node[n].handles & 1 -> node[n].handles = node[n].handles & ~1 } \
  :: d_step { node[n].handles & 2 -> node[n].handles = node[n].handles & ~2 } \
  :: d_step { MAY_FAIL && !link[n - 1].receiver_closed -> faults++; close_receiver(n - 1) } \
  :: d_step { MAY_FAIL && !node[n].dead -> faults++; die(n) }

/* What applications and faults may do, or never do. */
active proctype world() {
end:
  do
  SENDER_CHOICES(0) SENDER_CHOICES(1) SENDER_CHOICES(2)
  RECEIVER_CHOICES(1) RECEIVER_CHOICES(2) RECEIVER_CHOICES(3)
  :: d_step { MAY_FAIL && !node[0].dead ->
       faults++; node[0].dead = true; close_sender(0); forget_lender(0) }
  od
}
