import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.UUID;
import java.util.stream.Collectors;
import org.apache.avro.AvroTypeException;
import org.apache.avro.Conversion;
import org.apache.avro.Conversions;
import org.apache.avro.LogicalTypes;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.avro.util.TimePeriod;
import org.apache.avro.util.Utf8;

/** Answers each line of JSON on standard input with what Apache Avro makes of it. */
public class Peer {
  static final HexFormat HEX = HexFormat.of();
  static final GenericData DATA = new GenericData().setFastReaderEnabled(false);
  static final GenericData FAST = new GenericData().setFastReaderEnabled(true);
  static final Map<String, Conversion<?>> CONVERSIONS = List.<Conversion<?>>of(
      new Conversions.DecimalConversion(), new Conversions.BigDecimalConversion(),
      new Conversions.UUIDConversion(), new Conversions.DurationConversion(),
      new TimeConversions.DateConversion(), new TimeConversions.TimeMillisConversion(),
      new TimeConversions.TimeMicrosConversion(), new TimeConversions.TimestampMillisConversion(),
      new TimeConversions.TimestampMicrosConversion(), new TimeConversions.TimestampNanosConversion(),
      new TimeConversions.LocalTimestampMillisConversion(), new TimeConversions.LocalTimestampMicrosConversion(),
      new TimeConversions.LocalTimestampNanosConversion())
      .stream().collect(Collectors.toMap(Conversion::getLogicalTypeName, c -> c));

  public static void main(String[] args) throws IOException {
    var json = new ObjectMapper();
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      JsonNode question = json.readTree(line);
      Schema writer = new Schema.Parser().parse(question.get("Writer").asText());
      Schema reader = new Schema.Parser().parse(question.get("Reader").asText());
      Object own = random(writer, new Random(question.get("Seed").asLong()), 0);

      ObjectNode answer = json.createObjectNode();
      answer.put("Compatible", SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType()
          == SchemaCompatibility.SchemaCompatibilityType.COMPATIBLE);
      fill(answer.putObject("Go"), writer, reader, HEX.parseHex(question.get("Bytes").asText()));
      ObjectNode java = answer.putObject("Java");
      fill(java, writer, reader, write(writer, own, false));
      java.put("Blocked", HEX.formatHex(write(writer, own, true)));
      System.out.println(answer);
    }
  }

  static void fill(ObjectNode sample, Schema writer, Schema reader, byte[] bytes) throws IOException {
    Object value = read(writer, writer, bytes);
    sample.put("Bytes", HEX.formatHex(write(writer, value, false))).put("Text", describe(writer, value));
    try {
      Object resolved = read(writer, reader, bytes);
      sample.put("ResolvedBytes", HEX.formatHex(write(reader, resolved, false)))
          .put("ResolvedText", describe(reader, resolved));
    } catch (AvroTypeException refusal) {
      sample.put("Refused", true);
    }
  }

  static Object read(Schema writer, Schema reader, byte[] bytes) throws IOException {
    // Avro 1.12.2 checks a count against the size of the reader's items, not the writer's, and
    // so refuses valid data near its end. Padding keeps that check out of the comparison.
    byte[] padded = Arrays.copyOf(bytes, bytes.length + 4096);
    try {
      return new GenericDatumReader<>(writer, reader, DATA).read(null, DecoderFactory.get().binaryDecoder(padded, null));
    } catch (NullPointerException brokenGrammar) {
      // Java has two readers, and this one crashes on some mutually recursive records.
      return new GenericDatumReader<>(writer, reader, FAST).read(null, DecoderFactory.get().binaryDecoder(padded, null));
    }
  }

  /** Writes maps in key order, or in the blocked form that has negative counts and sizes. */
  static byte[] write(Schema schema, Object value, boolean blocked) throws IOException {
    var out = new ByteArrayOutputStream();
    var factory = new EncoderFactory().configureBlockSize(64);
    BinaryEncoder encoder = blocked ? factory.blockingBinaryEncoder(out, null) : factory.binaryEncoder(out, null);
    new GenericDatumWriter<Object>(schema, DATA) {
      @Override
      protected Iterable<Map.Entry<Object, Object>> getMapEntries(Object map) {
        return sorted(map).entrySet();
      }
    }.write(value, encoder);
    encoder.flush();
    return out.toByteArray();
  }

  static Map<Object, Object> sorted(Object map) {
    var sorted = new TreeMap<Object, Object>((a, b) -> hex(a).compareTo(hex(b)));
    sorted.putAll((Map<?, ?>) map);
    return sorted;
  }

  /** Bytes promoted to a string need not be UTF-8, and Utf8 keeps them as they are. */
  static String hex(Object text) {
    if (text instanceof Utf8 raw) return HEX.formatHex(raw.getBytes(), 0, raw.getByteLength());
    return HEX.formatHex(text.toString().getBytes(StandardCharsets.UTF_8));
  }

  /** A value's meaning as text, in the form that describe in values_test.go gives. */
  static String describe(Schema schema, Object value) {
    if (schema.getLogicalType() != null) {
      return describeLogical(Conversions.convertToLogicalType(
          value, schema, schema.getLogicalType(), CONVERSIONS.get(schema.getLogicalType().getName())));
    }
    return switch (schema.getType()) {
      case UNION -> {
        int branch = DATA.resolveUnion(schema, value);
        yield branch + ":" + describe(schema.getTypes().get(branch), value);
      }
      case RECORD -> schema.getFields().stream()
          .map(f -> describe(f.schema(), ((GenericRecord) value).get(f.pos()))).collect(Collectors.joining(",", "(", ")"));
      case ARRAY -> ((Collection<?>) value).stream()
          .map(item -> describe(schema.getElementType(), item)).collect(Collectors.joining(",", "[", "]"));
      case MAP -> sorted(value).entrySet().stream()
          .map(e -> hex(e.getKey()) + "=" + describe(schema.getValueType(), e.getValue())).collect(Collectors.joining(",", "{", "}"));
      case STRING -> hex(value);
      case BYTES -> {
        var bytes = new byte[((ByteBuffer) value).remaining()];
        ((ByteBuffer) value).duplicate().get(bytes);
        yield HEX.formatHex(bytes);
      }
      case FIXED -> HEX.formatHex(((GenericData.Fixed) value).bytes());
      case FLOAT -> Integer.toHexString(Float.floatToIntBits((Float) value));
      case DOUBLE -> Long.toHexString(Double.doubleToLongBits((Double) value));
      default -> String.valueOf(value);
    };
  }

  static String describeLogical(Object value) {
    if (value instanceof BigDecimal d) return d.stripTrailingZeros().toPlainString();
    if (value instanceof LocalDate d) return describeLogical(d.atStartOfDay());
    if (value instanceof LocalDateTime t) return describeLogical(t.toInstant(ZoneOffset.UTC));
    if (value instanceof Instant t) return t.getEpochSecond() + "s" + t.getNano();
    if (value instanceof LocalTime t) return t.toNanoOfDay() + "ns";
    if (value instanceof TimePeriod p) return p.getMonths() + "m" + p.getDays() + "d" + p.getMillis();
    return value.toString();
  }

  static Object random(Schema schema, Random random, int depth) {
    String logical = schema.getLogicalType() == null ? "" : schema.getLogicalType().getName();
    Object converted = switch (logical) {
      case "decimal" -> {
        var decimal = (LogicalTypes.Decimal) schema.getLogicalType();
        yield new BigDecimal(digits(random, decimal.getPrecision()), decimal.getScale());
      }
      case "big-decimal" -> {
        // Go's value has no trailing zeros to remember, so they could not come back as the same bytes.
        var value = new BigDecimal(digits(random, 30), random.nextInt(40)).stripTrailingZeros();
        yield value.setScale(Math.max(0, value.scale()));
      }
      case "uuid" -> new UUID(random.nextLong(), random.nextLong());
      case "time-millis", "time-micros" -> LocalTime.ofNanoOfDay(random.nextLong(86_400_000_000_000L));
      default -> null;
    };
    if (converted != null) {
      return Conversions.convertToRawType(converted, schema, schema.getLogicalType(), CONVERSIONS.get(logical));
    }
    int count = depth > 4 ? 0 : random.nextInt(4);
    switch (schema.getType()) {
      case RECORD:
        var record = new GenericData.Record(schema);
        schema.getFields().forEach(f -> record.put(f.pos(), random(f.schema(), random, depth + 1)));
        return record;
      case ARRAY:
        var list = new ArrayList<>();
        while (count-- > 0) list.add(random(schema.getElementType(), random, depth + 1));
        return list;
      case MAP:
        var map = new TreeMap<String, Object>();
        while (count-- > 0) map.put(text(random), random(schema.getValueType(), random, depth + 1));
        return map;
      case UNION:
        if (depth > 4 && schema.isNullable()) return null;
        return random(schema.getTypes().get(random.nextInt(schema.getTypes().size())), random, depth);
      case ENUM:
        return new GenericData.EnumSymbol(schema, schema.getEnumSymbols().get(random.nextInt(schema.getEnumSymbols().size())));
      case FIXED:
        var fixed = new byte[schema.getFixedSize()];
        random.nextBytes(fixed);
        return new GenericData.Fixed(schema, fixed);
      case STRING: return text(random);
      case BYTES: return ByteBuffer.wrap(text(random).getBytes(StandardCharsets.UTF_8));
      case INT: return random.nextInt() >> random.nextInt(32);
      case LONG: return random.nextLong() >> random.nextInt(64);
      case FLOAT: return (float) (random.nextGaussian() * 1e6);
      case DOUBLE: return random.nextGaussian() * 1e30;
      case BOOLEAN: return random.nextBoolean();
      default: return null;
    }
  }

  static BigInteger digits(Random random, int most) {
    BigInteger n = new BigInteger(4 * most, random).mod(BigInteger.TEN.pow(1 + random.nextInt(most)));
    return random.nextBoolean() ? n : n.negate();
  }

  static String text(Random random) {
    int[] letters = {'a', 'Z', ' ', 0, 0xe9, 0x8a9e, 0xffee, 0x1f30a};
    var text = new StringBuilder();
    for (int n = random.nextInt(5); n > 0; n--) text.appendCodePoint(letters[random.nextInt(letters.length)]);
    return text.toString();
  }
}
