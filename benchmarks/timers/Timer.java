import java.nio.file.*;
import java.util.*;
import java.util.function.IntToDoubleFunction;
import org.jpmml.evaluator.*;

/** Prints, for ours and then the peer's, the microseconds for a row and the mean result. */
public class Timer {
    public static void main(String[] arguments) throws Exception {
        List<double[]> arrays = new ArrayList<>();
        List<Map<String, Object>> maps = new ArrayList<>();
        for (String line : Files.readAllLines(Path.of("rows.csv"))) {
            double[] values = Arrays.stream(line.split(",")).mapToDouble(Double::parseDouble).toArray();
            Map<String, Object> row = new HashMap<>();
            for (int j = 0; j < values.length; j++) row.put(("f" + j).intern(), values[j]);
            arrays.add(values);
            maps.add(row);
        }
        double seconds = Double.parseDouble(arguments[1]);
        if (arguments[0].equals("java")) {
            time(i -> Ours.predict(maps.get(i)), maps.size(), seconds);
            time(i -> Peer.score(arrays.get(i)), maps.size(), seconds);
            return;
        }
        for (String file : List.of("Ours.pmml", "Peer.pmml")) {
            Evaluator model = new LoadingModelEvaluatorBuilder().load(Path.of(file).toFile()).build();
            String field = file.equals("Ours.pmml") ? "prediction" : model.getTargetFields().get(0).getName();
            IntToDoubleFunction score = i -> ((Number) EvaluatorUtil.decode(model.evaluate(maps.get(i)).get(field))).doubleValue();
            time(score, 100, 2 * seconds);
        }
    }

    static void time(IntToDoubleFunction score, int rows, double seconds) {
        double best = Double.MAX_VALUE, total = 0;
        for (long end = System.nanoTime() + (long) (seconds * 1e9); System.nanoTime() < end; ) {
            long start = System.nanoTime();
            total = 0;
            for (int i = 0; i < rows; i++) total += score.applyAsDouble(i);
            best = Math.min(best, System.nanoTime() - start);
        }
        System.out.println(best / rows / 1e3 + " " + total / rows);
    }
}
