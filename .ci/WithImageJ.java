import ij.ImagePlus;
import ij.io.Opener;
import ij.measure.Calibration;
import ij.process.ColorProcessor;
import ij.process.ImageProcessor;
import java.io.*;
import java.util.*;

/** For check_readers.py: what ImageJ sees in each file, as FILE.facts and FILE.values (TZCYX). */
class WithImageJ {
    public static void main(String[] files) throws IOException {
        for (String file : files) {
            try (var facts = new PrintWriter(file + ".facts", "UTF-8");
                 var values = new DataOutputStream(new FileOutputStream(file + ".values"))) {
                try {
                    read(file, facts, values);
                } catch (Exception error) {
                    facts.println("error\t" + error);
                }
            }
        }
    }

    static void read(String file, PrintWriter facts, DataOutputStream values) throws IOException {
        ImagePlus image = Objects.requireNonNull(new Opener().openImage(file), "not opened");
        Calibration units = image.getCalibration();
        boolean isRgb = image.getType() == ImagePlus.COLOR_RGB;
        int channels = isRgb ? 3 : image.getNChannels();
        facts.printf(Locale.ROOT, "shape\t%d\t%d\t%d\t%d\t%d%n",
                image.getNFrames(), image.getNSlices(), channels, image.getHeight(), image.getWidth());
        facts.println("x\t" + units.pixelWidth + "\t" + units.getXUnit());
        facts.println("y\t" + units.pixelHeight + "\t" + units.getYUnit());
        facts.println("z\t" + units.pixelDepth + "\t" + units.getZUnit());
        facts.println("t\t" + units.frameInterval + "\t" + units.getTimeUnit());
        facts.print("names");
        for (int c = 1; c <= image.getNChannels(); c++) {
            facts.print("\t" + image.getStack().getSliceLabel(c));
        }
        facts.println();
        for (int t = 1; t <= image.getNFrames(); t++) {
            for (int z = 1; z <= image.getNSlices(); z++) {
                for (int c = 1; c <= channels; c++) {
                    int index = image.getStackIndex(isRgb ? 1 : c, z, t);
                    ImageProcessor plane = image.getStack().getProcessor(index);
                    plane = isRgb ? ((ColorProcessor) plane).getChannel(c, null) : plane;
                    for (int at = 0; at < plane.getPixelCount(); at++) {
                        values.writeDouble(units.getCValue((double) plane.getf(at)));
                    }
                }
            }
        }
    }
}
