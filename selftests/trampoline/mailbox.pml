/* SPDX-License-Identifier: MIT */
/*
 * One port of the mailbox, as <gpumap/mailbox_layout.h> describes it. ./extra checks it with spin,
 * and checks that it fails when WITHOUT names a fence or another safeguard to leave out.
 *
 * A store stays in flight for as long as it likes. Only stores of one thread to one word keep their
 * order, and a fence waits for its thread's. A poll that finds the wrong number changes nothing, so
 * only the loads that succeed are here: one word at a time, in any order. Each call comes from a new
 * warp of one or two lanes, and may post, or time out at any moment.
 *
 * A word's data is the number of its call, so a doubled, mixed or misdelivered packet fails an
 * assertion. Once the timeouts are used up, a lost one leaves the caller stuck: an invalid end state.
 *
 * Sequence numbers have 3 bits, so that they come round. As in the real mailbox, timeouts are too
 * few to hide half of all numbers from the server. A long call is a run of such packets.
 *
 * With BULK, a call that follows an answer may be a bulk one. Its values carry no number, so their
 * loads always succeed: without an acquire they may come early, and without a fence, late.
 */
#ifndef CALLS
#define CALLS 9
#define TIMEOUTS 2
#define BULK 0
#endif
#define NEXT_SEQ(seq) ((seq) % 7 + 1)
#define CHANGED_HALF(from, to) (((from) ^ (to)) & 4)

#define TIMEOUT_FENCE 1 /* gpumap_line_close() */
#define WIPE_FENCE 2 /* gpumap_line_advance() */
#define SERVER_RELEASE 3 /* serve_port()'s store of the status, after a wipe */
#define CLIENT_WIPE 4
#define SERVER_WIPE 5
#define REPLY_CHECK 6 /* of the number in a reply's cell */
#define REQUEST_CHECK 7
#define POST_WAIT 8
#define BULK_CLIENT_RELEASE 9 /* gpumap_line_send() */
#define BULK_SERVER_ACQUIRE 10 /* read_doorbell() */
#define BULK_SERVER_RELEASE 11 /* serve_port()'s store of the status */
#define BULK_CLIENT_ACQUIRE 12 /* gpumap_line_poll() */
#define BULK_LOAD_FENCE 13 /* the same */
#define BULK_BAN 14 /* after a timeout, in gpumap_line_close() */
#ifndef WITHOUT
#define WITHOUT 0
#endif

/* The words. The caller writes the doorbell's two and the requests. */
#define LANES 0
#define OP 1
#define REQUEST 2 /* and 3 */
#define STATUS 4
#define REPLY 5 /* and 6 */
#define BULK_REQUEST 7 /* and 8 */
#define BULK_REPLY 9 /* and 10 */
#define BULK_FLAG 4 /* beside the lanes */

#define WORD(seq, data) ((seq) * 16 + (data))
#define SEQ(word) ((word) / 16)
#define DATA(word) ((word) % 16)
#define HAS(lanes, lane) ((lanes) >> (lane) & 1)

#define SERVER 0
#define THREAD(call, lane) ((call) * 2 + (lane))
#define MAX_FLYING 16

typedef flight {
	byte thread;
	byte word;
	byte value
}

byte memory[11];
flight flying[MAX_FLYING]; /* oldest first */
byte count;
byte handled; /* the last call that the handler ran for */
byte late_call, late_word; /* a load of a bulk reply that is still to happen */
hidden byte i;

inline store(who, where, what)
{
	/* The real protocol never meets this limit. A broken one need only fail within it. */
	assert(count < MAX_FLYING || WITHOUT);
	count < MAX_FLYING;
	flying[count].thread = who;
	flying[count].word = where;
	flying[count].value = what;
	count++
}

inline land(n)
{
	memory[flying[n].word] = flying[n].value;
	count--;
	for (i : n .. count - 1) {
		flying[i].thread = flying[i + 1].thread;
		flying[i].word = flying[i + 1].word;
		flying[i].value = flying[i + 1].value
	}
	flying[count].thread = 0;
	flying[count].word = 0;
	flying[count].value = 0
}

#define EACH(test, a)                                                                       \
	(test(0, a) && test(1, a) && test(2, a) && test(3, a) && test(4, a) && test(5, a) && \
	 test(6, a) && test(7, a) && test(8, a) && test(9, a) && test(10, a) && test(11, a) && \
	 test(12, a) && test(13, a) && test(14, a) && test(15, a))
#define IS_NOT_BY(m, who) (m >= count || flying[m].thread != (who))
#define DOES_NOT_HOLD_UP(m, n) \
	(m >= n || flying[m].thread != flying[n].thread || flying[m].word != flying[n].word)
#define LANDED(who) EACH(IS_NOT_BY, who)
#define MAY_LAND(n) :: d_step { n < count && EACH(DOES_NOT_HOLD_UP, n) -> land(n); skip }

active proctype link()
{
end:	do
	MAY_LAND(0) MAY_LAND(1) MAY_LAND(2) MAY_LAND(3) MAY_LAND(4) MAY_LAND(5) MAY_LAND(6) MAY_LAND(7)
	MAY_LAND(8) MAY_LAND(9) MAY_LAND(10) MAY_LAND(11) MAY_LAND(12) MAY_LAND(13) MAY_LAND(14) MAY_LAND(15)
	od
}

#define STILL(n) HAS(to_do, n)
#define DONE(n) to_do = to_do & ~(1 << (n))

#define TAKE_REPLY(n)                                                                        \
	:: d_step {                                                                          \
		STILL(n) && (n == 0 || !bulk) &&                                             \
		(SEQ(memory[STATUS + n]) == seq || (n > 0 && WITHOUT == REPLY_CHECK)) ->     \
		assert(DATA(memory[STATUS + n]) == call); DONE(n)                            \
	}

#define TAKE_BULK_REPLY(n)                                                                   \
	:: d_step {                                                                          \
		STILL(n) && bulk && (!STILL(0) || WITHOUT == BULK_CLIENT_ACQUIRE) ->         \
		if                                                                           \
		:: WITHOUT == BULK_LOAD_FENCE -> late_call = call; late_word = BULK_REPLY + n - 1 \
		:: else -> assert(memory[BULK_REPLY + n - 1] == call)                        \
		fi;                                                                          \
		DONE(n)                                                                      \
	}

active proctype late_load()
{
end:	late_call && memory[late_word] != late_call -> assert(false)
}

inline send_value(lane)
{
	if
	:: HAS(lanes, lane) && bulk -> store(THREAD(call, lane), BULK_REQUEST + lane, call)
	:: HAS(lanes, lane) && !bulk -> store(THREAD(call, lane), REQUEST + lane, WORD(seq, call))
	:: else
	fi
}

#define BOTH_LANDED (LANDED(THREAD(call, 0)) && LANDED(THREAD(call, 1)))

active proctype caller()
{
	byte call, seq, lanes, timeouts, to_do;
	bool posted, bulk, timed_out;

next:	atomic {
		/* The next holder of a posted port, or the end of the run, awaits the post's answer. */
		!posted || SEQ(memory[STATUS]) == seq || WITHOUT == POST_WAIT;
		assert(!posted || handled == call);
		posted = false;
		if
		:: call == CALLS -> goto done
		:: else
		fi;
		if
		:: bulk = false
		:: BULK && call && (!timed_out || WITHOUT == BULK_BAN) -> bulk = true
		fi;
		timed_out = false;
		call++;
		if
		:: lanes = 1
		:: lanes = 2
		:: lanes = 3
		fi;
		if
		:: CHANGED_HALF(seq, NEXT_SEQ(seq)) && WITHOUT != CLIENT_WIPE ->
			store(THREAD(call, lanes == 2), REQUEST, 0);
			store(THREAD(call, lanes == 2), REQUEST + 1, 0);
			LANDED(THREAD(call, lanes == 2)) || WITHOUT == WIPE_FENCE
		:: else
		fi;
		seq = NEXT_SEQ(seq);
		send_value(0);
		send_value(1);
		!bulk || BOTH_LANDED || WITHOUT == BULK_CLIENT_RELEASE;
		store(THREAD(call, lanes == 2), LANES, WORD(seq, lanes + bulk * BULK_FLAG));
		store(THREAD(call, lanes != 1), OP, WORD(seq, call));
		if
		:: posted = true; lanes = 0; goto next
		:: to_do = 1 | lanes << 1; lanes = 0
		fi
	}
	do
	:: atomic {
		timeouts < TIMEOUTS -> timeouts++; to_do = 0; timed_out = BULK;
		BOTH_LANDED || WITHOUT == TIMEOUT_FENCE;
		goto next
	}
	TAKE_REPLY(0) TAKE_REPLY(1) TAKE_REPLY(2) TAKE_BULK_REPLY(1) TAKE_BULK_REPLY(2)
	:: !to_do -> goto next
	od;
done:	skip
}

/* All words of a packet must be of one call. */
#define TAKE(word, n)                                                                       \
	mixed = mixed || (call && call != DATA(word)) || !DATA(word); call = DATA(word); DONE(n)

#define TAKE_REQUEST(n)                                                                     \
	:: d_step {                                                                         \
		STILL(n) && (n == OP || !bulk) &&                                           \
		(SEQ(memory[n]) == rung || (n > OP && WITHOUT == REQUEST_CHECK)) ->         \
		TAKE(memory[n], n)                                                          \
	}

#define TAKE_BULK_REQUEST(lane)                                                             \
	:: d_step {                                                                         \
		STILL(REQUEST + lane) && bulk && !STILL(OP) ->                              \
		TAKE((WITHOUT == BULK_SERVER_ACQUIRE && !lane -> early : memory[BULK_REQUEST + lane]), \
		     REQUEST + lane)                                                        \
	}

inline reply_value(lane)
{
	if
	:: HAS(lanes, lane) && bulk -> store(SERVER, BULK_REPLY + lane, handled)
	:: HAS(lanes, lane) && !bulk -> store(SERVER, REPLY + lane, WORD(seq, handled))
	:: else
	fi
}

active proctype server()
{
	byte seq, rung, lanes, call, to_do, early;
	bool mixed, wiped, bulk;

end:	do
	:: d_step {
		WITHOUT == BULK_SERVER_ACQUIRE && early != memory[BULK_REQUEST] ->
		early = memory[BULK_REQUEST]
	}
	:: d_step {
		SEQ(memory[LANES]) != seq ->
		rung = SEQ(memory[LANES]);
		lanes = DATA(memory[LANES]) % BULK_FLAG;
		bulk = DATA(memory[LANES]) / BULK_FLAG;
		to_do = 1 << OP | lanes << REQUEST
	}
		do
		TAKE_REQUEST(1) TAKE_REQUEST(2) TAKE_REQUEST(3)
		TAKE_BULK_REQUEST(0) TAKE_BULK_REQUEST(1)
		:: atomic {
			to_do && SEQ(memory[LANES]) != rung ->
			rung = 0; lanes = 0; call = 0; to_do = 0; mixed = false; bulk = false;
			break
		}
		:: atomic {
			!to_do ->
			assert(!mixed && call > handled);
			handled = call;
			wiped = CHANGED_HALF(seq, rung) && WITHOUT != SERVER_WIPE;
			seq = rung;
			if
			:: wiped -> store(SERVER, REPLY, 0); store(SERVER, REPLY + 1, 0)
			:: else
			fi;
			reply_value(0);
			reply_value(1);
			rung = 0; lanes = 0; call = 0;
			!wiped || LANDED(SERVER) || WITHOUT == SERVER_RELEASE;
			!bulk || LANDED(SERVER) || WITHOUT == BULK_SERVER_RELEASE;
			wiped = false; bulk = false;
			store(SERVER, STATUS, WORD(seq, handled));
			break
		}
		od
	od
}
