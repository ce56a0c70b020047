import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.AggregateFunction;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.types.Row;

/** The functions that queries.sql calls. They take Flink's own strings, which saves a conversion for each record. */
public class Functions {
    /** Looks a key up in q13's table, a file of lines "key,value" that each subtask holds in memory. */
    public static class SideValue extends ScalarFunction {
        private final String file;
        private transient Map<Long, StringData> rows;

        public SideValue(String file) {
            this.file = file;
        }

        @Override
        public void open(FunctionContext context) throws IOException {
            rows = new HashMap<>();
            for (String line : Files.readAllLines(Path.of(file))) {
                String[] fields = line.split(",", 2);
                rows.put(Long.valueOf(fields[0]), StringData.fromString(fields[1]));
            }
        }

        public @DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData eval(Long key) {
            return rows.get(key);
        }
    }

    /** Counts an ASCII character in a text. */
    public static class CountChar extends ScalarFunction {
        public long eval(@DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData text, String character) {
            long count = 0;
            char wanted = character.charAt(0);
            for (byte b : text.toBytes()) {
                if (b == wanted) {
                    count++;
                }
            }
            return count;
        }
    }

    static final String BIDS = "ARRAY<ROW<auction BIGINT, price BIGINT, bidder BIGINT, `dateTime` BIGINT, extra STRING>>";

    /** The highest price so far, and the bids that have it. */
    public static class Highest {
        public long price = Long.MIN_VALUE;
        public @DataTypeHint(BIDS) Row[] bids = {};

        void add(long offered, Row bid) {
            if (offered > price) {
                price = offered;
                bids = new Row[] {bid};
            } else if (offered == price) {
                bids = Arrays.copyOf(bids, bids.length + 1);
                bids[bids.length - 1] = bid;
            }
        }
    }

    /** Keeps all the bids with the highest price. Flink's window top-N has only ROW_NUMBER, which would lose ties. */
    @FunctionHint(output = @DataTypeHint(BIDS))
    public static class HighestBids extends AggregateFunction<Row[], Highest> {
        @Override
        public Highest createAccumulator() {
            return new Highest();
        }

        public void accumulate(Highest highest, Long auction, Long price, Long bidder, Long dateTime,
                @DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData extra) {
            if (price >= highest.price) {
                highest.add(price, Row.of(auction, price, bidder, dateTime, extra.toString()));
            }
        }

        public void merge(Highest highest, Iterable<Highest> others) {
            for (Highest other : others) {
                for (Row bid : other.bids) {
                    highest.add(other.price, bid);
                }
            }
        }

        @Override
        public Row[] getValue(Highest highest) {
            return highest.bids;
        }
    }

    /** A bid for an auction that the group's key names. */
    public static class Bid {
        public long bidder, price, dateTime, seq;
        public String extra;
    }

    /** An auction's times, and its best valid bid so far. The bids that arrive before the auction wait in a list. */
    public static class Lot {
        public boolean known;
        public long opens, expires;
        public Bid best;
        public List<Bid> early = new ArrayList<>();

        boolean isBeatenBy(long price, long dateTime, long seq) {
            return opens <= dateTime && dateTime <= expires
                && (best == null || price > best.price || price == best.price && seq < best.seq);
        }
    }

    /** Finds the winning bid in a union of an auction, which is the row that expires, and its bids. It is null if there is none. */
    public static class WinningBid extends AggregateFunction<Bid, Lot> {
        @Override
        public Lot createAccumulator() {
            return new Lot();
        }

        public void accumulate(Lot lot, Long dateTime, Long expires, Long bidder, Long price, Long seq,
                @DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData extra) {
            if (expires != null) {
                open(lot, dateTime, expires);
                return;
            }
            if (lot.known && !lot.isBeatenBy(price, dateTime, seq)) {
                return;
            }
            Bid bid = new Bid();
            bid.bidder = bidder;
            bid.price = price;
            bid.dateTime = dateTime;
            bid.seq = seq;
            bid.extra = extra.toString();
            if (lot.known) {
                lot.best = bid;
            } else {
                lot.early.add(bid);
            }
        }

        private static void open(Lot lot, long opens, long expires) {
            lot.known = true;
            lot.opens = opens;
            lot.expires = expires;
            for (Bid bid : lot.early) {
                if (lot.isBeatenBy(bid.price, bid.dateTime, bid.seq)) {
                    lot.best = bid;
                }
            }
            lot.early.clear();
        }

        @Override
        public Bid getValue(Lot lot) {
            return lot.best;
        }
    }
}
