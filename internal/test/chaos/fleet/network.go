package fleet

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

// loseReply drops the news that a commit has passed. Sometimes the victim cannot
// ask again until its transaction and its session have timed out.
func (f *Fault) loseReply(ctx context.Context) (string, error) {
	held, when := f.catch(ctx, proxy.Point{Key: f.commitKey(), Reply: true})
	if held == nil {
		return "", nil
	}
	if !f.OneIn(6) {
		held.Drop()
		return when, nil
	}
	_, reconnect := f.Victim.life.link.Cut(f.network.Brokers...)
	defer reconnect()
	held.Drop()
	wake.Sleep(ctx, f.TransactionTimeout())
	return fmt.Sprintf("%s, then cut off for %v", when, f.TransactionTimeout()), nil
}

func (f *Fault) cut(ctx context.Context) (string, error) {
	brokers, down := f.network.Brokers, f.UpTo(f.SessionTimeout()*3/2)
	if f.OneIn(2) {
		brokers = brokers[f.Random.IntN(len(brokers)):][:1]
	}
	held, when := f.catch(ctx, f.anyPoint())
	connections, reconnect := f.Victim.life.link.Cut(brokers...)
	defer reconnect()
	held.Pass()
	if connections == 0 {
		return "", nil
	}
	wake.Sleep(ctx, down)
	return fmt.Sprintf("%s, %d connections to %d of the brokers for %v", when, connections, len(brokers), down), nil
}

// delay holds a message up. One time in four its sender has timed out by then, or has been evicted.
func (f *Fault) delay(ctx context.Context) (string, error) {
	held, when := f.catch(ctx, f.anyPoint())
	if held == nil {
		return "", nil
	}
	defer held.Pass()
	pause := f.UpTo(f.SessionTimeout() / 2)
	if f.OneIn(4) {
		pause = f.SessionTimeout() + f.UpTo(f.TransactionTimeout())
	}
	wake.Sleep(ctx, pause)
	return fmt.Sprintf("%s, for %v", when, pause), nil
}

// sendTwice closes a connection with a request still in the network, so that the client sends it again. The first copy arrives
// in the middle of that producer's next transaction. A later commit could hide what it has done, so the victim may then die.
func (f *Fault) sendTwice(ctx context.Context) (string, error) {
	keys := []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn}
	if f.Victim.life.link.Requests(kmsg.AddPartitionsToTxn) > 0 { // Only the first protocol has these.
		keys = append(keys, kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn)
	}
	first, when := f.catch(ctx, proxy.Point{Key: keys[f.Random.IntN(len(keys))]})
	if first == nil {
		return "", nil
	}
	first.Drop()
	commit := proxy.Point{Key: kmsg.EndTxn, Reply: true, Transaction: first.Transaction}
	committed, _ := f.catchWithin(ctx, f.Scaled(effectWait), commit)
	if committed == nil {
		return "", nil
	}
	committed.Pass()
	point := f.openPoint()
	point.Transaction = first.Transaction
	next, _ := f.catchWithin(ctx, f.Scaled(effectWait), point)
	if next == nil {
		return "", nil
	}
	defer next.Pass()
	if !f.deliver(ctx, first) {
		return "", nil
	}
	when = fmt.Sprintf("%s, whose first copy arrives at %s", when, point)
	if f.OneIn(2) {
		return when, nil
	}
	if err := f.Victim.Kill(); err != nil {
		return "", err
	}
	next.Pass()
	return when + ", then killed", f.Restart(ctx, f.Victim)
}

// damageWrite has the broker refuse one record batch of a commit, and take the others.
func (f *Fault) damageWrite(ctx context.Context) (string, error) {
	held, when := f.catch(ctx, proxy.Point{Key: kmsg.Produce})
	if held == nil {
		return "", nil
	}
	defer held.Pass()
	if !held.DamageBatch(f.Random) {
		return "", nil
	}
	return when, nil
}

// fence takes the victim's transactional id over in the middle of a commit, as a leader does that takes the process for gone.
func (f *Fault) fence(ctx context.Context) (string, error) {
	held, when := f.catch(ctx, f.openPoint())
	defer held.Pass()
	if held == nil || held.Transaction == "" {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, f.Scaled(catchWait))
	defer cancel()
	if !f.group.fence(ctx, held.Transaction, f.TransactionTimeout()) {
		return "", nil
	}
	return when, nil
}

// quota lets the victim produce less than it has to, for a while.
func (f *Fault) quota(ctx context.Context) (string, error) {
	link := f.Victim.life.link
	rate := max(int(f.Speed), 1) * (500 + f.Random.IntN(1500))
	before := link.Throttled.Load()
	if err := f.run.World.SetQuota(ctx, f.Victim.Name, link, rate); err != nil {
		return "", err
	}
	var effect string
	if Within(ctx, f.Scaled(catchWait), func() bool { return link.Throttled.Load() > before }) {
		wake.Sleep(ctx, f.UpTo(f.SessionTimeout()*3/2))
		effect = fmt.Sprintf("%s at %d bytes a second, throttled %d times", f.Victim.Name, rate, link.Throttled.Load()-before)
	}
	return effect, f.run.World.SetQuota(ctx, f.Victim.Name, link, 0)
}
