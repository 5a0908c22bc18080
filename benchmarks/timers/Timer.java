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
            race(List.of(i -> Ours.predict(maps.get(i)), i -> Peer.score(arrays.get(i))), maps.size(), seconds);
            return;
        }
        List<IntToDoubleFunction> scorers = new ArrayList<>();
        for (String file : List.of("Ours.pmml", "Peer.pmml")) {
            Evaluator model = new LoadingModelEvaluatorBuilder().load(Path.of(file).toFile()).build();
            String field = file.equals("Ours.pmml") ? "prediction" : model.getTargetFields().get(0).getName();
            scorers.add(i -> ((Number) EvaluatorUtil.decode(model.evaluate(maps.get(i)).get(field))).doubleValue());
        }
        race(scorers, 100, 2 * seconds);
    }

    /** They take turns, on this thread's CPU time, so that neither gains by the other's warming up. */
    static void race(List<IntToDoubleFunction> scorers, int rows, double seconds) {
        var clock = java.lang.management.ManagementFactory.getThreadMXBean();
        double[] best = {Double.MAX_VALUE, Double.MAX_VALUE}, totals = new double[2];
        for (long end = clock.getCurrentThreadCpuTime() + (long) (seconds * 1e9); clock.getCurrentThreadCpuTime() < end; ) {
            for (int side = 0; side < 2; side++) {
                long start = clock.getCurrentThreadCpuTime();
                totals[side] = 0;
                for (int i = 0; i < rows; i++) totals[side] += scorers.get(side).applyAsDouble(i);
                best[side] = Math.min(best[side], clock.getCurrentThreadCpuTime() - start);
            }
        }
        for (int side = 0; side < 2; side++) System.out.println(best[side] / rows / 1e3 + " " + totals[side] / rows);
    }
}
