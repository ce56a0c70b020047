import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.kstream.GlobalKTable;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.StreamJoined;

/** The twin of steps_join.go. The right side of a join is on top of the stack. */
final class JoinSteps {
    static boolean add(Program p, String step) {
        switch (step) {
            case "joinTable", "leftJoinTable" -> {
                KTable<String, String> right = p.table();
                Joined<String, String, String> joined = Joined.with(Serdes.String(), Serdes.String(), Serdes.String(), p.name, p.has(0) ? p.span(0) : null);
                p.push(step.equals("joinTable") ? p.stream().join(right, JoinSteps::pair, joined) : p.stream().leftJoin(right, JoinSteps::pair, joined));
            }
            case "join", "leftJoin", "outerJoin" -> {
                KStream<String, String> right = p.stream(), left = p.stream();
                JoinWindows window = JoinWindows.ofTimeDifferenceAndGrace(p.span(0), p.span(2)).after(p.span(1));
                var joined = StreamJoined.with(Serdes.String(), Serdes.String(), Serdes.String()).withStoreName(p.name);
                p.push(switch (step) {
                    case "join" -> left.join(right, JoinSteps::pair, window, joined);
                    case "leftJoin" -> left.leftJoin(right, JoinSteps::pair, window, joined);
                    default -> left.outerJoin(right, JoinSteps::pair, window, joined);
                });
            }
            case "joinGlobal", "leftJoinGlobal" -> {
                GlobalKTable<String, String> right = p.pop();
                p.push(step.equals("joinGlobal")
                    ? p.stream().join(right, (k, v) -> reference(v), JoinSteps::pair)
                    : p.stream().leftJoin(right, (k, v) -> reference(v), JoinSteps::pair));
            }
            case "joinRows", "joinRowsOrNull", "leftJoinRows", "outerJoinRows", "joinForeign", "leftJoinForeign" -> {
                KTable<String, String> right = p.table(), left = p.table();
                p.push(switch (step) {
                    case "joinRows" -> left.join(right, JoinSteps::pair, p.store());
                    case "joinRowsOrNull" -> left.join(right, (l, r) -> Program.erases(r) ? null : pair(l, r), p.store());
                    case "leftJoinRows" -> left.leftJoin(right, JoinSteps::pair, p.store());
                    case "outerJoinRows" -> left.outerJoin(right, JoinSteps::pair, p.store());
                    case "joinForeign" -> left.join(right, JoinSteps::reference, JoinSteps::pair, p.store());
                    default -> left.leftJoin(right, JoinSteps::reference, JoinSteps::pair, p.store());
                });
            }
            default -> {
                return false;
            }
        }
        return true;
    }

    private static String pair(String left, String right) {
        return left + "&" + right;
    }

    private static String reference(String value) {
        return value == null || Program.erases(value) ? null : Program.letter(value);
    }
}
